# tools/environment.py creates this with no conda, and skips the marked lines on other systems.
name: onnxfit
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - clangxx=22.1.0
  - lld=22.1.0
  - gxx=15.3.0  # [linux] has the standard library
  - cmake=4
  - ninja
  - ccache
  - nodejs
  - esbuild
  # Libraries
  - libonnx=1.22
  - onnxruntime-cpp 1.24.* *cpu*  # for its headers: cmake/Fetch.cmake gets a newer library
  - cli11=2
  - eigen=5
  - fmt=12
  - mimalloc=3
  - mlpack=4.7  # for the stb headers that it carries, and for the tests of its back end
  - nlohmann_json=3
  - tomlplusplus=3
  - utfcpp=4
  - zlib
  # Python bindings and packages
  - python=3.11
  - pip
  - nanobind=2.12
  - scikit-build-core
  - wheel
  - auditwheel=6  # [linux]
  - patchelf  # [linux]
  # For development only
  # Linters
  - clang-tools=22.1.0
  - mypy=2.3.0
  - ruff=0.16.9
  - biome=2.4.10
  # Tests, and the references that they compare with
  - gtest
  - pytest
  - pytest-xdist
  - numpy
  - onnx=1.22
  - cereal
  - pip:
      - onnxruntime==1.26.0
      - playwright==1.66.1
      - qonnx==1.0.0
