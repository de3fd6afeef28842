# ./dev cross aarch64 | windows | macos: builds for that system, and runs the result where an emulator can.
cd "$root"
system=${1:-}
case $system in
  aarch64) packages=(g++-aarch64-linux-gnu qemu-user) ;;
  windows) packages=(wine wine64) ;;
  macos) packages=() ;;
  *) echo "usage: ./dev cross aarch64 | windows | macos" >&2 && exit 2 ;;
esac
packages+=(protobuf-compiler)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  echo "This needs Debian or Ubuntu, and: sudo apt-get install ${packages[*]}" >&2
  exit 2
fi
sources=$build/cross/sources

# unpack NAME ARCHIVE
unpack() { mkdir -p "$sources/$1" && tar -xf "$2" -C "$sources/$1" --strip-components=1; }

# protobuf's source must be that of the system's protoc. apt gets lists of its own, so the system's stay as they are.
fetch_sources() (
  mkdir -p "$sources/downloads/lists/partial" && cd "$sources/downloads"
  . /etc/os-release
  mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | sed -n 1p)
  echo "deb-src [signed-by=/usr/share/keyrings/$ID-archive-keyring.gpg] $mirror $VERSION_CODENAME main" >sources.list
  apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$PWD/lists"
    -o "Dir::Cache=$PWD")
  "${apt[@]}" update
  "${apt[@]}" source --download-only protobuf zlib
  python -m pip download --quiet --no-deps --no-binary onnx "onnx==$(python -c 'import onnx; print(onnx.__version__)')"
  unpack protobuf protobuf_*.orig.tar.?z
  unpack zlib zlib_*.orig.tar.*[z2]
  unpack onnx onnx-*.tar.gz
  cd ../onnx
  # Two lines that only Microsoft's compiler takes: a header's capital, and a cast in a template argument.
  sed -i 's/<Windows.h>/<windows.h>/' onnx/checker.cc
  sed -i 's/ScopedResource<INVALID_HANDLE_VALUE,/ScopedResource<HANDLE{},/' onnx/common/scoped_resource.h
  /usr/bin/protoc --cpp_out=. onnx/onnx-{ml,operators-ml,data}.proto
)

[ -f "$sources/onnx/onnx/onnx-data.pb.cc" ] || fetch_sources
if [ "$system" != aarch64 ]; then
  [ -d "$build/cross/ziglang" ] || python -m pip install --quiet --no-compile --target "$build/cross" ziglang==0.17.0
  PATH=$build/cross/ziglang:$PATH
fi

build generate_schemas
generator=$build/tools/generate_schemas
build=$build/cross/$system
# Without optimisation, unless CMAKE_BUILD_TYPE=Release asks for it: that takes half the time.
cmake -S tools/cross -B "$build" -G Ninja --log-level=WARNING --toolchain "$root/tools/cross/$system.cmake" \
  -DCMAKE_BUILD_TYPE="${CMAKE_BUILD_TYPE:-None}" -DSOURCES="$sources" -DHOST_PREFIX="$env" \
  -DONNXFIT_SCHEMA_GENERATOR="$generator" -DONNXFIT_FETCH=ON >&2
build
cmake --install "$build" --prefix "$build/installed" >/dev/null
[ "$system" = macos ] || python tools/cross/check.py "$build/installed" --emulate "$system"
