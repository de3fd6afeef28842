import json

import onnx
import pytest
from onnx import numpy_helper
from qdq import MICROSOFT, Fitted
from support import make_model


@pytest.fixture
def save(tmp_path):
    def run(text, weights=None, opset=17):
        model = make_model(text, opset, MICROSOFT if "com.microsoft" in text else None)
        model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in (weights or {}).items())
        onnx.save(model, tmp_path / "source.onnx")
        return tmp_path / "source.onnx"

    return run


@pytest.fixture
def fit(onnxfit, tmp_path):
    def run(source, target, *flags):
        if "\n" in target:
            (tmp_path / "device.toml").write_text("format = 1\n" + target)
            target = "device.toml"
        report = json.loads(onnxfit("fit", source, "--target", target, *flags, "--json", "-o", "out").stdout)
        return Fitted(source, tmp_path / "out", report)

    return run
