"""pip's build backend. On Linux it brings its own compiler and libraries, and makes a self-contained wheel.

Elsewhere, or with ONNXFIT_SYSTEM_LIBRARIES=1, scikit-build-core builds against what the system has.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scikit_build_core import build as scikit
from scikit_build_core.build import build_sdist, prepare_metadata_for_build_wheel

__all__ = ["build_sdist", "build_wheel", "get_requires_for_build_wheel", "prepare_metadata_for_build_wheel"]

ROOT = Path(__file__).resolve().parent.parent
SELF_CONTAINED = sys.platform == "linux" and not os.environ.get("ONNXFIT_SYSTEM_LIBRARIES")
# One module serves this version and all later ones.
STABLE_ABI = (3, 12)


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    if SELF_CONTAINED:
        return re.findall(r"^\w.*", (ROOT / "tools" / "requirements.txt").read_text(), re.MULTILINE)
    return ["nanobind>=2.5,<3", *scikit.get_requires_for_build_wheel(config_settings)]


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    if not SELF_CONTAINED:
        return scikit.build_wheel(wheel_directory, config_settings, metadata_directory)
    import environment

    packages = (ROOT / "environment.yml").read_text().partition(environment.DEVELOPMENT)[0]
    # It leads to pip's own build environment, which is for another Python.
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as scratch:
        tools, headers = Path(scratch, "tools"), Path(scratch, "python")
        environment.create(tools, packages)
        # The user's Python may have come without its headers.
        major, minor = min(sys.version_info[:2], STABLE_ABI)
        environment.create(headers, f"dependencies: [python={major}.{minor}]")
        command: list[str | Path] = [
            tools / "bin" / "python",
            "-I",
            ROOT / "tools" / "make_wheel.py",
            Path(scratch, "build"),
        ]
        command += [wheel_directory, "--python", headers / "bin" / "python"]
        return Path(subprocess.check_output(command, text=True).strip()).name
