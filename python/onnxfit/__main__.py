from _onnxfit_command import main

main()
