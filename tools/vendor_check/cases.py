"""Single-operator models that vary each operator's attributes, ranks and types."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Case = tuple[str, onnx.ModelProto]
IMAGE = (1, 8, 16, 16)
RANKS = [(16,), (8, 16), (1, 8, 16), IMAGE, (1, 4, 3, 8, 8), (1, 2, 3, 2, 4, 4)]


@dataclass
class Input:
    shape: tuple[int, ...] = IMAGE
    dtype: str = "float32"


def weights(*shape: int) -> np.ndarray:
    return np.asarray(np.random.default_rng(0).uniform(0.1, 1, shape), np.float32)


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def floats(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def describe(operand: Input | np.ndarray | None) -> str:
    if isinstance(operand, np.ndarray):
        short = operand.ndim < 2 and operand.size <= (8 if operand.dtype == np.int64 else 4)
        return np.array2string(operand, precision=2, separator=",") if short else f"constant{list(operand.shape)}"
    return f"{operand.dtype}{list(operand.shape)}" if operand else "-"


def case(op: str, *operands: Input | np.ndarray | None, outputs: int = 1, opset: int = 17, **attributes: Any) -> Case:
    names = ["" if operand is None else f"x{slot}" for slot, operand in enumerate(operands)]
    node = helper.make_node(op, names, [f"y{slot}" for slot in range(outputs)], "node", **attributes)
    graph = helper.make_graph([node], "case", [], [])
    for name, operand in zip(names, operands, strict=True):
        if isinstance(operand, Input):
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(operand.dtype))
            graph.input.append(helper.make_tensor_value_info(name, kind, operand.shape))
        elif operand is not None:
            graph.initializer.append(numpy_helper.from_array(operand, name))
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", opset)])
    model.graph.output.extend(onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info)
    words = [op, *map(describe, operands), *(f"{key}={value}" for key, value in attributes.items()), f"@{opset}"]
    return " ".join(word.replace(" ", "") for word in words), model


def elementwise() -> Iterator[Case]:
    for op in (
        "Abs Acos Asin Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor HardSigmoid HardSwish Identity IsInf IsNaN "
        "LeakyRelu Log Neg Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh "
        "ThresholdedRelu"
    ).split():
        yield case(op, Input())
    yield case("Mish", Input(), opset=18)
    yield case("Gelu", Input(), opset=20)
    yield case("Gelu", Input(), opset=20, approximate="tanh")
    yield case("HardSigmoid", Input(), alpha=1 / 6)
    for bounds in ((0, 6), (-2, 3), (1, 2)):
        yield case("Clip", Input(), *(np.array(bound, np.float32) for bound in bounds))
    yield case("Clip", Input(), Input(()), Input(()))
    for op in "Add Sub Mul Div Pow Max Min Sum Mean PRelu Equal Greater GreaterOrEqual Less LessOrEqual".split():
        yield case(op, Input(), Input())
        yield case(op, Input(), weights(8, 1, 1))
    for op in ("Add", "Sub", "Mul", "Div"):
        yield case(op, weights(), Input())
        yield case(op, Input((1, 8, 16, 1)), Input((1, 8, 1, 16)))
        yield case(op, Input(dtype="int32"), Input(dtype="int32"))
    for shape in RANKS:
        yield case("Add", Input(shape), Input(shape))
        yield case("Sigmoid", Input(shape))
        yield case("Relu", Input(shape))
    for dtype in ("int64", "float16", "float64", "uint8"):
        yield case("Add", Input(dtype=dtype), Input(dtype=dtype))
    for exponent in (2, 3, 0.5, -1, 1.7):
        yield case("Pow", Input(), np.array(exponent, np.float32))
    for op in ("Sum", "Max"):
        yield case(op, Input(), Input(), Input())
    for op in ("Max", "Min"):
        yield case(op, Input(), weights())
        yield case(op, Input(), Input((1, 8, 1, 1)))
    yield case("Div", weights(*IMAGE), Input())
    yield case("Mean", Input(), Input(), Input())
    mask = Input(dtype="bool")
    for op in ("And", "Or", "Xor"):
        yield case(op, mask, mask)
    yield case("Not", mask)
    yield case("Where", mask, Input(), Input())
    yield case("Mod", Input(dtype="int32"), Input(dtype="int32"))
    yield case("Mod", Input(), Input(), fmod=1)
    for source, to in (("float32", 6), ("float32", 7), ("float32", 9), ("float32", 10), ("int64", 1), ("bool", 1)):
        yield case("Cast", Input(dtype=source), to=to)


def windows() -> Iterator[Case]:
    large = Input((1, 8, 40, 40))
    for kernel, stride, pad in ((1, 1, 0), (3, 2, 1), (7, 2, 3), (8, 8, 0), (16, 16, 0), (33, 1, 0), (3, 1, 17)):
        yield case("Conv", large, weights(8, 8, kernel, kernel), strides=[stride] * 2, pads=[pad] * 4)
    yield case("Conv", Input(), weights(8, 8, 3, 3), dilations=[2, 2])
    yield case("Conv", Input(), weights(8, 8, 3, 3), strides=[2, 1], pads=[0, 1, 1, 0])
    yield case("Conv", Input(), weights(8, 4, 3, 3), group=2)
    yield case("Conv", Input(), Input((8, 8, 3, 3)))
    yield case("Conv", Input((1, 8, 16)), weights(8, 8, 3))
    yield case("Conv", Input((1, 4, 6, 8, 8)), weights(4, 4, 3, 3, 3))
    for kernel in (3, 5, 13):
        yield case("Conv", Input(), weights(8, 1, kernel, kernel), group=8)
    for kernel, stride in ((2, 2), (4, 2), (3, 3), (3, 1), (4, 4), (8, 8)):
        yield case("ConvTranspose", Input(), weights(8, 8, kernel, kernel), strides=[stride] * 2)
    yield case("ConvTranspose", Input(), weights(8, 8, 3, 3), strides=[2, 2], pads=[1] * 4, output_padding=[1, 1])
    yield case("ConvTranspose", Input(), weights(8, 8, 3, 3), dilations=[2, 2])
    yield case("ConvTranspose", Input(), weights(8, 1, 2, 2), strides=[2, 2], group=8)
    yield case("ConvTranspose", Input((1, 8, 16)), weights(8, 8, 2), strides=[2])
    for op in ("MaxPool", "AveragePool"):
        for kernel, stride, pad in ((2, 2, 0), (3, 1, 1), (13, 1, 6), (2, 9, 0)):
            yield case(op, Input(), kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[pad] * 4)
        yield case(op, Input(), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
        yield case(op, Input(), kernel_shape=[3, 3], dilations=[2, 2], opset=19)
        yield case(op, Input((1, 8, 16)), kernel_shape=[2])
        yield case(op, Input((1, 4, 6, 8, 8)), kernel_shape=[2, 2, 2])
        for shape in RANKS[2:5]:
            yield case(f"Global{op}", Input(shape))
    yield case("AveragePool", Input(), kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    for kernel in (5, 7, 9):
        for count in (0, 1):
            yield case(
                "AveragePool", Input(), kernel_shape=[kernel] * 2, pads=[kernel // 2] * 4, count_include_pad=count
            )
    yield case("AveragePool", Input(), kernel_shape=[13, 13])
    yield case("MaxPool", Input(), kernel_shape=[2, 2], outputs=2)
    yield case("LpPool", Input(), kernel_shape=[2, 2])


def resizes() -> Iterator[Case]:
    for coordinates in ("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"):
        for scale in (2, 1.5, 0.5):
            operands = (Input(), None, floats(1, 1, scale, scale))
            yield case("Resize", *operands, mode="linear", coordinate_transformation_mode=coordinates)
            for rounding in ("floor", "round_prefer_floor"):
                yield case("Resize", *operands, nearest_mode=rounding, coordinate_transformation_mode=coordinates)
    floor: dict[str, Any] = {"nearest_mode": "floor", "coordinate_transformation_mode": "asymmetric"}
    for scales in ((1, 1, 3, 3), (1, 1, 16, 16), (1, 1, 1, 2), (1, 2, 1, 1)):
        yield case("Resize", Input(), None, floats(*scales), **floor)
    for scale in (3, 4, 16):
        yield case("Resize", Input(), None, floats(1, 1, scale, scale), mode="linear")
    yield case("Resize", Input(), None, floats(1, 1, 2, 2), nearest_mode="round_prefer_ceil")
    yield case("Resize", Input((1, 8, 16)), None, floats(1, 1, 2), **floor)
    yield case("Resize", Input(), None, floats(1, 1, 2, 2), mode="cubic")
    for mode in ("bilinear", "nearest"):
        yield case("GridSample", Input(), Input((1, 4, 4, 2)), mode=mode)


def reductions() -> Iterator[Case]:
    for op in "ReduceMean ReduceSum ReduceMax ReduceMin".split():
        for axes in ((1,), (3,), (2, 3)):
            yield case(op, Input(), ints(*axes), opset=18)
        yield case(op, Input((1, 8, 16)), ints(2), keepdims=0, opset=18)
    for op in "ReduceProd ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare".split():
        yield case(op, Input(), ints(1), opset=18)
    for op in ("Softmax", "LogSoftmax", "ArgMax", "ArgMin", "Hardmax", "LpNormalization"):
        for axis in (1, 2, 3):
            yield case(op, Input(), axis=axis)
    yield case("ArgMax", Input(), axis=1, select_last_index=1)
    for shape in RANKS:
        yield case("Softmax", Input(shape))
    for shape in RANKS[1:5]:
        channel = weights(shape[1])
        yield case("LayerNormalization", Input(shape), weights(shape[-1]), weights(shape[-1]), axis=-1, epsilon=1e-5)
        yield case("BatchNormalization", Input(shape), channel, channel, channel, channel)
    for shape in RANKS[2:5]:
        yield case("InstanceNormalization", Input(shape), weights(shape[1]), weights(shape[1]))
    yield case("LayerNormalization", Input(), weights(16, 16), weights(16, 16), axis=2, epsilon=1e-5)
    for attributes in ({"axis": -1}, {"epsilon": 1e-5}):
        yield case("LayerNormalization", Input(), weights(16), weights(16), **attributes)
    yield case("LayerNormalization", Input(), weights(16), axis=-1, epsilon=1e-5)
    yield case("LpNormalization", Input(), p=1)
    yield case("CumSum", Input(), np.array(1, np.int64), reverse=1)
    yield case("ReduceSum", Input(dtype="int64"), ints(1))
    yield case("LRN", Input(), size=3)
    yield case("CumSum", Input(), np.array(3, np.int64))
    yield case("TopK", Input(), ints(3), outputs=2)
    yield case("TopK", Input(), ints(3), outputs=2, largest=0)


def products() -> Iterator[Case]:
    for shape in RANKS[:5]:
        yield case("MatMul", Input(shape), weights(shape[-1], 8))
        yield case("MatMul", Input(shape), Input((*shape[:-2], shape[-1], 8)))
    yield case("MatMul", weights(4, 8), Input((1, 8, 16)))
    a = Input((16, 16))
    yield case("Gemm", a, weights(16, 16), weights(16), transB=1)
    yield case("Gemm", a, weights(16, 16), weights(16), transA=1)
    yield case("Gemm", a, weights(16, 16), weights(16), alpha=2.0)
    yield case("Gemm", a, weights(16, 16), weights(16, 16))
    yield case("Gemm", a, a)
    yield case("Einsum", Input(), Input(), equation="bhid,bhjd->bhij")
    yield case("Einsum", a, equation="ij->j")
    yield case("Einsum", a, a, equation="ij,ij->i")
    yield case("Einsum", a, a, equation="ij,jk->ik")
    for op, gates in (("LSTM", 4), ("GRU", 3), ("RNN", 1)):
        for count, direction in ((1, "forward"), (2, "bidirectional")):
            matrices = (weights(count, gates * 8, 16) - 0.5, weights(count, gates * 8, 8) - 0.5)
            yield case(op, Input((4, 1, 16)), *matrices, weights(count, gates * 16), hidden_size=8, direction=direction)


def movements() -> Iterator[Case]:
    for shape in RANKS[1:]:
        rank = len(shape)
        yield case("Transpose", Input(shape), perm=[*range(rank - 2), rank - 1, rank - 2])
        yield case("Reshape", Input(shape), ints(1, -1, 4))
        yield case("Concat", Input(shape), Input(shape), axis=1)
        yield case("Slice", Input(shape), ints(1), ints(3), ints(-1))
    for perm in ([0, 2, 3, 1], [0, 2, 1, 3], [1, 0, 2, 3]):
        yield case("Transpose", Input(), perm=perm)
    for axis in (0, 2, 3):
        yield case("Concat", Input(), Input(), axis=axis)
    for step in (2, -1):
        yield case("Slice", Input(), ints(8), ints(16 * step), ints(2), ints(step))
    for axis in (1, 3):
        yield case("Slice", Input(), ints(0), ints(8), ints(axis), ints(2))
    for dtype in ("int32", "int64", "bool"):
        yield case("Concat", Input(dtype=dtype), Input(dtype=dtype), axis=1)
        yield case("Transpose", Input(dtype=dtype), perm=[0, 1, 3, 2])
        yield case("Gather", Input(dtype=dtype), ints(1), axis=1)
    yield case("Pad", Input(), ints(0, 0, 1, 1, 0, 0, 1, 1), np.array(2, np.float32))
    yield case("Pad", Input(), ints(1, 1), None, ints(3), opset=18)
    yield case("Gather", Input(), ints(3, 0, 1, 1).reshape(2, 2), axis=2)
    yield case("Gather", Input(), np.arange(100)[::-1] % 16, axis=3)
    yield case("Reshape", Input(), ints(8, 256), allowzero=1)
    yield case("Split", Input(), ints(3, 5), axis=1, outputs=2)
    yield case("Split", Input(), axis=3, outputs=2)
    yield case("Flatten", Input())
    yield case("Squeeze", Input(), ints(0))
    yield case("Unsqueeze", Input((8, 16)), ints(0))
    yield case("Expand", Input((1, 8, 1, 1)), ints(*IMAGE))
    yield case("Tile", Input(), ints(1, 2, 1, 2))
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield case("Pad", Input(), ints(0, 0, 1, 1, 0, 0, 2, 2), mode=mode, opset=19)
    yield case("Pad", Input(), ints(0, 1, 0, 0, 0, 2, 0, 0))
    yield case("Pad", Input(), ints(0, 0, -1, 0, 0, 0, 0, 0))
    for mode in ("DCR", "CRD"):
        yield case("DepthToSpace", Input(), blocksize=2, mode=mode)
    yield case("SpaceToDepth", Input(), blocksize=2)
    yield case("Gather", Input(), ints(3, 0, 1), axis=1)
    yield case("Gather", Input(), ints(3, -1, 1), axis=3)
    yield case("Gather", Input(), np.array(0, np.int64), axis=2)
    yield case("Gather", weights(32, 16), Input((1, 8), "int64"))
    yield case("GatherElements", Input(), Input(dtype="int64"), axis=1)
    yield case("GatherND", Input((8, 16)), Input((4, 2), "int64"))
    yield case("ScatterND", Input((8, 16)), ints(1, 4).reshape(2, 1), Input((2, 16)))
    yield case("ScatterElements", Input((8, 16)), np.ones((1, 16), np.int64), Input((1, 16)))
    yield case("Trilu", Input())
    yield case("OneHot", Input((1, 8), "int64"), np.array(4, np.int64), floats(0, 1))


def older_spellings() -> Iterator[Case]:
    yield case("Clip", Input(), min=0.0, max=6.0, opset=9)
    yield case("Clip", Input(), min=-2.0, max=3.0, opset=9)
    yield case("Pad", Input(), pads=[0, 0, 1, 1, 0, 0, 2, 2], value=1.0, opset=9)
    yield case("Slice", Input(), starts=[1], ends=[5], axes=[1], opset=9)
    yield case("Upsample", Input(), floats(1, 1, 2, 2), opset=9)
    yield case("TopK", Input(), k=3, outputs=2, opset=9)
    yield case("Resize", Input(), floats(1, 1, 2, 2), opset=10)
    yield case("Resize", Input(), floats(1, 1, 2, 2), mode="linear", opset=10)
    yield case("Softmax", Input(), axis=3, opset=12)
    yield case("Split", Input(), split=[3, 5], axis=1, outputs=2, opset=12)
    yield case("Squeeze", Input(), axes=[0], opset=12)
    yield case("ReduceSum", Input(), axes=[1], opset=12)


def all_cases() -> Iterator[Case]:
    for family in (elementwise, windows, resizes, reductions, products, movements, older_spellings):
        yield from family()
