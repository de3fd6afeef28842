import os
import signal
import subprocess

import pytest
from support import ONNXFIT, ROOT


@pytest.fixture
def onnxfit(tmp_path):
    """Runs the command in a scratch folder, and checks its exit status."""

    def run(*args, status=0, **options):
        command = [ONNXFIT, *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def opencv_python():
    """The path of a Python with NumPy and OpenCV 4.6, but no onnx. Run it with -I."""
    python = os.environ.get("ONNXFIT_OPENCV_PYTHON", "/usr/bin/python3")
    command = [python, "-I", "-c", "import cv2; assert cv2.__version__.startswith('4.6.')"]
    if not os.path.exists(python) or subprocess.run(command, capture_output=True).returncode:
        assert "ONNXFIT_OPENCV_PYTHON" not in os.environ, f"{python} cannot import OpenCV 4.6"
        pytest.skip("needs OpenCV 4.6: install Debian 12's python3-opencv, or set ONNXFIT_OPENCV_PYTHON")
    return python


@pytest.fixture(scope="session")
def qnn_python():
    """The path of a Python with onnxruntime-qnn."""
    python = os.environ.get("ONNXFIT_QNN_PYTHON", ROOT / ".env-qnn" / "bin" / "python")
    command = [python, "-c", "import onnxruntime_qnn"]
    if not os.path.exists(python) or subprocess.run(command, capture_output=True).returncode:
        assert "ONNXFIT_QNN_PYTHON" not in os.environ, f"{python} cannot import onnxruntime_qnn"
        pytest.skip("needs onnxruntime-qnn: .ci/run installs it, or set ONNXFIT_QNN_PYTHON")
    return str(python)


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A background job ignores Ctrl-C, and so would the commands that it starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
