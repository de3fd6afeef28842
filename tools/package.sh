# ./dev package [PYTHON_VERSION...]
cd "$root"
# The wheel for 3.12 has the stable ABI, and serves all later versions.
[ $# -gt 0 ] || set -- 3.10 3.11 3.12
for version in "$@"; do
  mkdir -p build-wheel && echo "dependencies: [python=$version]" >build-wheel/python.yml
  create_environment "$root/.env-python$version" build-wheel/python.yml
  python tools/make_wheel.py build-wheel dist --python "$root/.env-python$version/bin/python"
done
