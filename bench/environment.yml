# The peers. No torch: ONNX Runtime's checker imports it when it can, which would flatter onnxfit.
name: onnxfit-bench
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - time
  - pip:
      - onnx==1.22.0
      - onnxruntime==1.26.0
      - onnxsim==0.8.1
      - onnxslim==0.1.98
      - sympy
      - ml_dtypes==0.5.4  # 0.7.0 takes 0.45 s to import, which would flatter onnxfit too
