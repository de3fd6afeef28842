name: Build

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: ./dev build
      - run: ./dev exec cmake --install build --prefix "$RUNNER_TEMP/installed"
      - run: ./dev exec python tools/cross/check.py "$RUNNER_TEMP/installed"
      - if: runner.os == 'Linux'
        run: ./dev package
      - if: runner.os == 'Linux'
        uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ runner.arch }}
          path: dist/*.whl
      - if: matrix.runner == 'ubuntu-24.04'
        run: ./dev lint && ./dev test

  build-for-windows:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: sudo apt-get update && sudo apt-get install -y protobuf-compiler wine wine64
      - run: ./dev cross windows
        env:
          CMAKE_BUILD_TYPE: Release
      - uses: actions/upload-artifact@v4
        with:
          name: windows
          path: build/cross/windows/installed

  run-on-windows:
    needs: build-for-windows
    runs-on: windows-2025
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v4
        with:
          name: windows
          path: installed
      - run: pip install onnx onnxruntime
      - run: python -X utf8 tools/cross/check.py installed
