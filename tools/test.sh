# ./dev test [PYTEST_ARGS...]
cd "$root"
build all onnxfit_python
if [ $# -eq 0 ]; then
  [ -n "${ONNXFIT_OPENCV_PYTHON:-}" ] || create_environment "$root/.env-opencv" "$root/tests/opencv-environment.yml"
  build cpp_tests
  ctest --test-dir "$build" --output-on-failure --parallel "$(getconf _NPROCESSORS_ONLN)"
  set -- --numprocesses auto --dist loadfile
fi
python -m pytest "$@"
