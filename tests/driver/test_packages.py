import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, assert_same_results, run_ort

EXAMPLE = ROOT / "examples" / "segmenter.onnx"
TOOLS = Path(sys.prefix) / "bin"
PLAIN = {"PATH": "/usr/bin:/bin"}
# libonnx converts the model of opset 6, so this loads every library that travels with onnxfit.
USE_BESIDE_ONNX = """if True:
    import sys, numpy, onnx, onnxruntime
    import onnxfit
    result = onnxfit.fit(onnx.load(sys.argv[1]), "from-python", target="nnapi")
    assert result.verification
    image = {"image": numpy.ones((1, 3, 64, 64), "f")}
    theirs = onnxruntime.InferenceSession(sys.argv[1]).run(None, image)[0]
    numpy.testing.assert_allclose(onnxfit.Pipeline(result).run(image)["mask"], theirs, atol=1e-5)
    old = onnx.parser.parse_model('<ir_version: 3, opset_import: ["" : 6]> g (float x) => (float y) {y = Relu(x)}')
    assert onnxfit.check(old, deny="Erf")
    onnx.checker.check_model(result.model_path, full_check=True)
    print(open("/proc/self/maps").read())"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="wheels are made on Linux")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def use_installation(python, command, folder, environment=PLAIN):
    run(command, "fit", EXAMPLE, "--target", "nnapi", "-o", "from-command", cwd=folder, env=environment)
    assert_same_results(EXAMPLE, folder / "from-command")
    loaded = run(python, "-c", USE_BESIDE_ONNX, EXAMPLE, cwd=folder, env=environment)
    assert "libonnxfit_onnx.so" in loaded and str(ROOT / "build") not in loaded
    return loaded


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return run(
        sys.executable, ROOT / "tools" / "make_wheel.py", ROOT / "build", tmp_path_factory.mktemp("dist")
    ).strip()


def test_a_cmake_project_builds_against_the_installed_library(tmp_path):
    prefix, build = tmp_path / "prefix", tmp_path / "build"
    run(TOOLS / "cmake", "--install", ROOT / "build", "--prefix", prefix)
    tools = [f"-DCMAKE_CXX_COMPILER={TOOLS / 'c++'}", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={TOOLS / 'ninja'}"]
    run(TOOLS / "cmake", "-S", ROOT / "tests" / "consumer", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *tools)
    run(TOOLS / "cmake", "--build", build)

    printed = run(build / "consumer", EXAMPLE, tmp_path / "out", env=PLAIN)
    expected = run_ort(EXAMPLE, {"image": np.full((1, 3, 64, 64), 0.5, np.float32)})["mask"]
    assert float(printed) == pytest.approx(expected.sum(), rel=1e-5)
    run(prefix / "bin" / "onnxfit", "verify", EXAMPLE, tmp_path / "out", env=PLAIN)

    (prefix / "lib" / "libonnxfit.so").unlink()
    assert float(run(build / "runner", tmp_path / "out", env=PLAIN)) == pytest.approx(expected.sum(), rel=1e-5)


def test_the_wheel_carries_its_licences_and_types(wheel):
    names = " ".join(zipfile.ZipFile(wheel).namelist())
    for package in ("onnxruntime", "libonnx", "libprotobuf", "libabseil", "fmt", "cli11", "nanobind"):
        assert f".dist-info/licenses/{package}/" in names
    assert ".dist-info/licenses/dagre/LICENSE" in names
    assert "onnxfit/py.typed" in names and "onnxfit/_core.pyi" in names


def test_the_wheel_needs_no_library_of_the_environment(wheel, tmp_path):
    assert int(re.search(r"manylinux_2_(\d+)", wheel)[1]) <= 35
    site = tmp_path / "site"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    binaries = [site / "onnxfit" / "bin" / "onnxfit", *site.glob("onnxfit/*.so"), *site.glob("onnxfit/lib/*")]
    found = run("ldd", *binaries, env=PLAIN)
    assert "not found" not in found
    outside = {Path(path).name for path in re.findall(r"=> (\S+)", found) if not path.startswith(str(site))}
    assert all(re.match(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|z)\.so", name) for name in outside), outside
    use_installation(sys.executable, site / "bin" / "onnxfit", tmp_path, PLAIN | {"PYTHONPATH": str(site)})


@pytest.mark.slow
def test_the_wheel_in_a_plain_virtual_environment(wheel, tmp_path):
    run(f"/usr/bin/python3.{sys.version_info.minor}", "-m", "venv", "--without-pip", tmp_path / "venv")
    tools = tmp_path / "venv" / "bin"
    run(sys.executable, "-m", "pip", "--python", tools / "python", "install", wheel, "onnx", "onnxruntime")
    assert sys.prefix not in use_installation(tools / "python", tools / "onnxfit", tmp_path)


@pytest.mark.slow
def test_pip_installs_the_last_commit_in_a_plain_virtual_environment(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    tools = tmp_path / "venv" / "bin"
    run(tools / "pip", "install", f"git+{ROOT.as_uri()}", "onnx", "onnxruntime", env=os.environ | PLAIN)
    assert sys.prefix not in use_installation(tools / "python", tools / "onnxfit", tmp_path)
