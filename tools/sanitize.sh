# ./dev sanitize [thread | address]
cd "$root"
export UBSAN_OPTIONS=print_stacktrace=1 LSAN_OPTIONS="suppressions='$root/tools/leaks.supp':print_suppressions=0"

# A sanitizer's dlopen ignores the search path of its caller.
if [ "${1:-thread}" = thread ]; then
  build pipeline_tsan_test
  LD_LIBRARY_PATH=$build/lib:$env/lib "$build/tests/pipeline_tsan_test" --gtest_brief=1 --gtest_repeat=5
fi
if [ "${1:-address}" = address ]; then
  build=$build/address
  configure "$build" -DONNXFIT_SANITIZE=ON -DONNXFIT_UNITY=OFF
  build onnxfit_command cpp_tests
  LD_LIBRARY_PATH=$env/lib ctest --test-dir "$build" --output-on-failure
fi
