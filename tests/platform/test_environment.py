import subprocess
import sys
from pathlib import Path

from support import ROOT

TOOLS = Path(sys.prefix) / "bin"


def test_plain_cmake_runs_no_package_manager(tmp_path):
    for name in ("npm", "pip", "python3", "python"):
        (tmp_path / name).write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran'\n")
        (tmp_path / name).chmod(0o755)

    def configure(*options):
        command = [
            TOOLS / "cmake",
            "-S",
            ROOT,
            "-B",
            tmp_path / "build",
            "-GNinja",
            f"-DCMAKE_PREFIX_PATH={sys.prefix}",
        ]
        command += [f"-DCMAKE_PROGRAM_PATH={tmp_path}", f"-DNPM_PROGRAM={tmp_path / 'npm'}", *options]
        environment = {"PATH": f"{tmp_path}:{TOOLS}:/usr/bin:/bin"}
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    refused = configure()
    assert refused.returncode != 0 and "-DONNXFIT_FETCH=ON" in refused.stderr
    archive = next((ROOT / "build" / "generated" / "report").glob("*.tgz"))
    done = configure(f"-DONNXFIT_DAGRE={archive}")
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "ran").exists()
    assert not list((tmp_path / "build").rglob("libonnxruntime*"))
