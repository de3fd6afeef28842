"""The user's own onnxruntime package is found without a path."""

import os
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
from support import ROOT, save_model

RUN = """if True:
    import numpy, onnxfit, onnxruntime
    outputs = onnxfit.Pipeline("out", {}).run({{"x": numpy.float32([-1, 2])}})
    assert outputs["y"].tolist() == [0, 2]
    print(open("/proc/self/maps").read())"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("options", "is_used"), [("", False), ("ort_library=onnxruntime", True), ("provider='azure'", True)]
)
def test_the_package_is_used_when_it_is_named_or_has_the_provider(onnxfit, tmp_path, options, is_used):
    save_model(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Relu(x) }")
    onnxfit("fit", "m.onnx", "--no-verify", "--deny", "Erf", "-o", "out")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build" / "python")}
    loaded = subprocess.check_output(
        [sys.executable, "-c", RUN.format(options)], cwd=tmp_path, env=environment, text=True
    )
    assert (f"{Path(onnxruntime.__file__).parent}/capi/libonnxruntime.so" in loaded) == is_used
