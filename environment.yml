name: onnxfit
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - clangxx=22.1.0
  - lld=22.1.0
  - gxx=15.3  # has the standard library
  - cmake
  - ninja
  - ccache
  - nodejs
  - esbuild
  # Libraries
  - libonnx=1.22
  - onnxruntime-cpp=1.24.*=*cpu*
  - cli11
  - fmt
  - mimalloc=3
  - nlohmann_json
  - tomlplusplus
  - utfcpp
  - zlib
  # Python bindings and packages
  - python=3.11
  - pip
  - nanobind
  - scikit-build-core
  - wheel
  - patchelf
  # Linters
  - clang-tools=22.1.0
  - mypy=2.3
  - ruff=0.16
  - biome=2.4
  # Tests, and the references that they compare with
  - gtest
  - pytest
  - pytest-xdist
  - numpy
  - onnx=1.22
  - mlpack=4.7
  - cereal
  - pip:
      - onnxruntime==1.26.0
      - playwright==1.66.1
      - qonnx==1.0.0
