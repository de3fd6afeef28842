"""Make an ONNX model fit the hardware you have.

>>> print(onnxfit.check("model.onnx", target="nnapi"))
>>> result = onnxfit.fit("model.onnx", "out", target="nnapi", shapes={"x": [1, 3, 640, 640]})
>>> outputs = onnxfit.Pipeline(result).run({"x": image})
"""

from ._commands import check, cut, fit, targets, verify
from ._core import version as __version__
from ._errors import DoesNotFitError, Error, MismatchError, NotVerifiedWarning, RefusedError
from ._pipeline import (
    Encoding,
    ExecutorCheck,
    Pipeline,
    RecordedVerification,
    StageInfo,
    StageTiming,
    StateInfo,
    TensorInfo,
    VariantInfo,
)
from ._results import (
    Blocker,
    Boundary,
    Comparison,
    Confirmation,
    Coverage,
    Dequantized,
    Float16,
    LayerCost,
    Obstacle,
    Quantization,
    QuantizedOutput,
    Report,
    Result,
    Stage,
    Target,
    Verification,
)

__all__ = [
    "Blocker",
    "Boundary",
    "Comparison",
    "Confirmation",
    "Coverage",
    "Dequantized",
    "DoesNotFitError",
    "Encoding",
    "Error",
    "ExecutorCheck",
    "Float16",
    "LayerCost",
    "MismatchError",
    "NotVerifiedWarning",
    "Obstacle",
    "Pipeline",
    "Quantization",
    "QuantizedOutput",
    "RecordedVerification",
    "RefusedError",
    "Report",
    "Result",
    "Stage",
    "StageInfo",
    "StageTiming",
    "StateInfo",
    "Target",
    "TensorInfo",
    "VariantInfo",
    "Verification",
    "__version__",
    "check",
    "cut",
    "fit",
    "targets",
    "verify",
]
