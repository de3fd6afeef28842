"""The `onnxfit` command: becomes the native program. It stands outside the package so as to import nothing."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "onnxfit", "bin", "onnxfit")
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    # `--confirm vendor` looks for the vendor's package beside this one.
    os.environ.setdefault("ONNXFIT_PYTHON", sys.executable)
    os.execv(program, ["onnxfit", *sys.argv[1:]])
