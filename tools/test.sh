# ./dev test [PYTEST_ARGS...]
cd "$root"
build all onnxfit_python
if [ $# -eq 0 ]; then
  build cpp_tests
  ctest --test-dir "$build" --output-on-failure --parallel "$(getconf _NPROCESSORS_ONLN)"
  set -- --numprocesses auto --dist loadfile
fi
python -m pytest "$@"
