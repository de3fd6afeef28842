import os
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

    def has_opencv(python):
        command = [python, "-I", "-c", "import cv2; assert cv2.__version__.startswith('4.6.')"]
        return os.path.exists(python) and subprocess.run(command, capture_output=True).returncode == 0

    own = ROOT / ".env-opencv" / "bin" / "python"
    chosen = os.environ.get("ONNXFIT_OPENCV_PYTHON") or (str(own) if own.exists() else None)
    if chosen:
        assert has_opencv(chosen), f"{chosen} cannot import OpenCV 4.6"
    elif not has_opencv(chosen := "/usr/bin/python3"):
        pytest.skip("needs OpenCV 4.6: `./dev test` with no arguments installs it, or set ONNXFIT_OPENCV_PYTHON")
    return chosen
