# ./dev sanitize [address | thread]
cd "$root"
export LD_LIBRARY_PATH=$env/lib UBSAN_OPTIONS=print_stacktrace=1

if [ "${1:-address}" = address ]; then
  build=$root/build/address
  configure "$build" -DONNXFIT_SANITIZE=address,undefined
  build onnxfit_command cpp_tests
  ctest --test-dir "$build" --output-on-failure
fi
if [ "${1:-thread}" = thread ]; then
  build=$root/build/thread
  configure "$build" -DONNXFIT_SANITIZE=thread
  build pipeline_test
  "$build/tests/pipeline_test" --gtest_brief=1 --gtest_repeat=20
fi
