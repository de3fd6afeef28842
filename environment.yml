name: onnxfit
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - cxx-compiler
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
  - zlib
  # Python bindings and packages
  - python=3.11
  - pip
  - nanobind
  - scikit-build-core
  - wheel
  - patchelf
  # Linters
  - clang-tools=22
  - clang-22  # has the headers that clang-tidy needs
  - mypy
  - ruff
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
