# The real OpenCV 4.6, which cannot share an environment with today's protobuf.
name: onnxfit-opencv
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.10
  - py-opencv=4.6
  - libgl
