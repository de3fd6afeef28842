import subprocess

import pytest
from support import ONNXFIT


@pytest.fixture
def onnxfit(tmp_path):
    """Runs the command in a scratch folder, and checks its exit status."""

    def run(*args, status=0, **options):
        command = [ONNXFIT, *map(str, args)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run
