# ./dev package
cd "$root"
build all onnxfit_python
python tools/make_wheel.py "$build" dist
