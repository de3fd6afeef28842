"""Streamlined networks compute what their originals do."""

import numpy as np
import onnx
import pytest
from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from quantized import QONNX, Network, assert_same_under_qonnx, ints, stem
from quantized import streamline as streamline
from support import op_types

MODES = ["ROUND", "CEIL", "FLOOR", "UP", "DOWN", "half_up", "HALF_DOWN"]


def bottlenecks_and_concat(net):
    x = stem(net, 8)
    main = net.conv(net.relu(net.conv(net.relu(net.conv(x, 8, 4, 1)), 4, 4)), 4, 8, 1)
    x = net.relu(net.op("Add", main, x))
    both = net.op("Concat", net.relu(net.conv(x, 8, 4, 1)), net.relu(net.conv(x, 8, 3)), axis=1)
    return net.conv(net.relu(net.conv(both, 7, 5)), 5, 2, 1)


def concat_of_unlike_lanes(net):
    x = stem(net)
    joined = net.op("Relu", net.op("Add", net.conv(x, 4, 4), x))
    return net.conv(net.quant(net.op("Concat", joined, x, net.conv(x, 4, 2), axis=1)), 10, 3)


def concat_of_three_scales(net):
    x = stem(net)
    three = net.op("Concat", x, net.relu(net.conv(x, 4, 4)), net.relu(net.conv(x, 4, 4, 1)), axis=1)
    return net.relu(net.conv(three, 12, 2, 1))


def three_lanes(net):
    x = stem(net)
    return net.relu(net.op("Sub", net.op("Sum", net.quant(net.conv(x, 4, 4)), x), net.conv(x, 4, 4, 1)))


def grouped_strided_dilated(net):
    x = net.relu(net.conv(stem(net), 4, 8, group=2, dilations=[2, 1], pads=[2, 0, 1, 1]))
    x = net.quant(x, scale=net.rng.uniform(0.2, 0.4, (1, 8, 1, 1)))
    return net.conv(x, 8, 8, group=8, strides=[2, 1])


def biased_padding(net):
    x = net.quant(net.conv(stem(net), 4, 4), signed=False, zero=5)
    x = net.op("Add", net.relu(net.conv(x, 4, 4)), 0.137)
    x = net.op("Pad", net.relu(net.conv(x, 4, 4)), ints(0, 1, 1, 0, 0, 0, 2, 1), 0.3)
    return net.relu(net.conv(x, 5, 2, pads=[0, 0, 0, 0]))


def max_pools(net):
    x = net.op("MaxPool", net.conv(stem(net), 4, 4), kernel_shape=[3, 3], pads=[1, 1, 1, 1])
    x = net.relu(net.norm(x, 4))
    x = net.op("MaxPool", net.op("Add", net.conv(x, 4, 4), x), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    x = net.op("MaxPool", net.norm(net.quant(x), 4), kernel_shape=[1, 1], strides=[2, 2])
    return net.op("GlobalMaxPool", x)


def average_pools(net):
    x = net.op("AveragePool", net.norm(stem(net), 4), kernel_shape=[3, 2], pads=[1, 0, 1, 1], count_include_pad=1)
    x = net.op("AveragePool", net.quant(x, scale=0.25), kernel_shape=[2, 2], strides=[2, 2])
    x = net.op("Trunc", x, 0.0625, 0, 6, 0.25, 4, domain=QONNX, rounding_mode="FLOOR", signed=1)
    return net.op("ReduceMean", x, axes=[2, 3], keepdims=0)


def wide_average(net):
    return net.op("GlobalAveragePool", net.quant(net.conv(stem(net), 4, 200, 1)))


def rounding_modes_at_exact_ties(net):
    x = net.quant(net.conv(stem(net), 4, 2), 6, scale=0.0625)
    return net.op("Concat", *[net.quant(x, scale=0.25, zero=1, rounding_mode=mode) for mode in MODES], axis=1)


def bipolar(net):
    def sign(x, scale=1):
        return net.op("BipolarQuant", x, scale, domain=QONNX)

    x = sign(net.op("Sub", net.op("Mul", "x", 2), 0.3))
    x = sign(net.norm(net.op("Conv", x, sign(net.rng.normal(size=(4, 3, 3, 3)), 0.2), pads=[1, 1, 1, 1]), 4), 0.7)
    x = net.quant(net.op("Add", net.conv(x, 4, 4), x), bits=1, scale=0.6)
    x = net.op("Flatten", net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]))
    return net.op("MatMul", sign(net.norm(net.op("MatMul", x, sign(net.rng.normal(size=(64, 9)), 0.1)), 9)), np.eye(9))


def standard_qdq(net):
    def qdq(x, scale, zero):
        return net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, zero), scale, zero)

    def conv(x, inputs):
        codes = net.rng.integers(-127, 128, (4, inputs, 3, 3)).astype(np.int8)
        weights = net.op("DequantizeLinear", codes, net.rng.uniform(2e-3, 3e-3, 4), np.zeros(4, np.int8), axis=0)
        bias = net.op("DequantizeLinear", net.rng.integers(-999, 999, 4).astype(np.int32), 1e-4)
        return net.op("Conv", x, weights, bias, pads=[1, 1, 1, 1])

    x = qdq(net.op("Relu", conv(qdq("x", 0.0231, np.uint8(121)), 3)), 0.0173, np.int8(-128))
    x = qdq(net.op("Add", qdq(conv(x, 4), 0.0219, np.int8(7)), x), 0.0317, np.uint8(90))
    return qdq(net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 0.0317, np.uint8(90))


def half_streamlined(net):
    def thresholds(x, layout, **attributes):
        table = np.sort(net.rng.normal(0, 1, (4, 7)))
        return net.op("MultiThreshold", x, table, domain=QONNX, data_layout=layout, **attributes)

    x = net.op("Mul", thresholds(net.conv(net.quant("x"), 3, 4), "NCHW", out_dtype="INT3", out_bias=-4.0), 0.41)
    window = {"kernel_size": [3, 3], "stride": [1, 1], "pad_amount": [1, 1, 1, 1], "input_shape": "(1,8,8,4)"}
    codes = thresholds(net.op("Transpose", x, perm=[0, 2, 3, 1]), "NHWC", out_dtype="UINT3")
    columns = net.op("Im2Col", codes, domain=QONNX, **window)
    main = net.op("MatMul", columns, net.rng.integers(-3, 4, (36, 4)).astype(float))
    main = net.op("Transpose", net.op("Mul", main, net.rng.normal(0, 0.03, 4)), perm=[0, 3, 1, 2])
    x = net.op("Transpose", thresholds(net.op("Add", main, x), "NCHW", out_dtype="UINT3"), perm=[0, 2, 3, 1])
    x = net.op("MaxPoolNHWC", x, domain=QONNX, kernel_shape=[2, 2], strides=[2, 2], pads=[0, 0, 0, 0])
    pool = {"kernel": 2, "stride": 2, "ibits": 3, "obits": 3, "signed": 0, "data_layout": "NHWC"}
    return net.op("QuantAvgPool2d", x, domain=QONNX, **pool)


def shuffles_slices_and_upsampling(net):
    x = net.op("Transpose", net.op("Reshape", stem(net, 6), ints(1, 2, 3, 8, 8)), perm=[0, 2, 1, 3, 4])
    x = net.op("Slice", net.op("Reshape", x, ints(1, 6, 8, 8)), ints(1), ints(5), ints(1))
    small = net.op("Slice", x, ints(0, 0), ints(8, 8), ints(2, 3), ints(2, 2))
    large = net.op("Resize", net.conv(small, 4, 4), np.zeros(0), [1, 1, 2, 2], mode="nearest")
    return net.relu(net.op("Add", large, x))


def relu_on_a_shared_scale(net):
    x = net.quant(net.conv(stem(net), 4, 4), scale=0.3)
    x = net.op("Relu", net.op("Add", net.quant(net.conv(x, 4, 4), scale=0.3), x))
    return net.conv(net.op("GlobalAveragePool", x), 4, 6)


def monotone_activations(net):
    x = net.quant(net.op("Tanh", net.conv(net.quant("x", 12), 3, 4)))
    x = net.quant(net.op("Neg", net.op("LeakyRelu", net.conv(x, 4, 4), alpha=0.1)), scale=-0.21)
    x = net.op("Mul", net.op("Sigmoid", net.conv(x, 4, 4)), np.reshape([1, 0, -2, 3], (4, 1, 1)).astype(float))
    x = net.norm(net.op("Flatten", net.quant(x)), 256)
    return net.op("Softmax", net.op("Gemm", net.quant(x), net.weights(5, 256), transB=1, alpha=0.5))


def one_dimensional(net):
    x = net.quant(net.op("Reshape", "x", ints(1, 3, 64)))
    x = net.relu(net.op("Conv", x, net.weights(4, 3, 5), pads=[2, 2]))
    return net.op("Add", net.op("Conv", x, net.weights(4, 4, 1)), x)


@pytest.mark.parametrize(
    "build",
    [
        bottlenecks_and_concat,
        concat_of_unlike_lanes,
        concat_of_three_scales,
        three_lanes,
        grouped_strided_dilated,
        biased_padding,
        max_pools,
        average_pools,
        wide_average,
        rounding_modes_at_exact_ties,
        bipolar,
        standard_qdq,
        shuffles_slices_and_upsampling,
        relu_on_a_shared_scale,
        monotone_activations,
        one_dimensional,
    ],
)
def test_network(streamline, build):
    net = Network([1, 3, 8, 8])
    streamline(net.model(build(net)))


@pytest.mark.parametrize("seed", range(12))
def test_any_scales_signs_and_widths(streamline, seed):
    net = Network([1, 3, 5, 5], seed)
    rng = net.rng

    def quant(x):
        bits, signed = int(rng.integers(2, 7)), rng.random() < 0.5
        scale = rng.choice([2.0 ** (2 - bits), rng.uniform(2, 6) / 2**bits])
        zero = int(rng.choice([0, 0, 1]))
        return net.quant(x, bits, signed, scale, zero, narrow=int(rng.integers(2)), rounding_mode=rng.choice(MODES))

    def conv(x, inputs):
        weights = net.weights(3, inputs, 3, 3, bits=int(rng.integers(2, 6)), narrow=rng.random() < 0.5)
        return net.norm(net.op("Conv", x, weights, pads=[1, 1, 1, 1]), 3)

    x = quant(conv(quant("x"), 3))
    for _ in range(2):
        lanes = [conv(x, 3), rng.choice([x, net.norm(x, 3), net.conv(x, 3, 3, 1, bits=3)])]
        total = net.op(rng.choice(["Add", "Sub"]), *[quant(lane) if rng.random() < 0.4 else lane for lane in lanes])
        # Keeps some channels alive under any quantizer.
        total = net.op("Add", net.op("Mul", total, np.reshape([2.0, -2.0, 1.0], (3, 1, 1))), 1)
        x = quant(net.op("Relu", total) if rng.random() < 0.5 else total)
    streamline(net.model(x))


def test_half_streamlined(streamline):
    net = Network([1, 3, 8, 8])
    model = ModelWrapper(net.model(half_streamlined(net)))
    # qonnx cannot run the original without these.
    model.set_tensor_datatype("multithreshold2.out", DataType["UINT3"])
    model.set_tensor_shape("transpose3.out", [1, 8, 8, 4])
    model.set_tensor_shape("maxpoolnhwc1.out", [1, 4, 4, 4])
    streamline(model.model)


def test_batch_lies_side_by_side(streamline):
    net = Network([3, 3, 4, 4])
    x = stem(net)
    x = net.op("Flatten", net.relu(net.op("Add", net.conv(x, 4, 4, group=4), x)))
    stage = streamline(net.model(net.op("Gemm", x, net.weights(5, 64), transB=1)))
    assert stage.get_tensor_shape(stage.graph.input[0].name) == [1, 4, 4, 9]


@pytest.mark.parametrize("domain", ["onnx.brevitas", "finn.custom_op.general", "finn"])
def test_old_domains_without_an_import(onnxfit, tmp_path, domain):
    net = Network([1, 3, 4, 4])
    x = net.op("Mul", net.op("AveragePool", net.quant(stem(net), scale=0.25), kernel_shape=[2, 2]), 4)
    model = net.model(net.op("Trunc", x, 0.25, 0, 6, 4, domain=QONNX, rounding_mode="FLOOR"))
    model.opset_import[1].version = 1
    onnx.save(model, tmp_path / "new.onnx")
    del model.opset_import[1]
    for node in model.graph.node:
        node.domain = node.domain and domain
    model.graph.node[0].op_type = "IntQuant"
    onnx.save(model, tmp_path / "old.onnx")
    onnxfit("fit", "old.onnx", "--target", "finn", "-o", "out")
    assert_same_under_qonnx(tmp_path / "new.onnx", tmp_path / "out")


def test_an_annotated_input_needs_no_quantizer(streamline, tmp_path):
    net = Network([1, 3, 4, 4])
    model = ModelWrapper(net.model(net.relu(net.conv(net.op("Div", "x", 255), 3, 4))))
    model.set_tensor_datatype("x", DataType["UINT8"])
    streamline(model.model)
    assert op_types(tmp_path / "out" / "0-host.onnx") == ["Transpose"]


def test_widths_are_the_smallest_that_hold(streamline):
    net = Network([16, 2])
    x = net.op("MatMul", net.quant("x", 3, signed=False, scale=0.25), np.array([[1, -2], [3, 0]]) * 0.37)
    stage = streamline(net.model(net.quant(net.op("Relu", x), 8, scale=0.2)))
    product, thresholds = stage.graph.node
    names = [*product.input, *product.output, *thresholds.output]
    # The sums span -14 to 28, and the largest code is 28 * 0.25 * 0.37 / 0.2.
    assert [stage.get_tensor_datatype(name).name for name in names] == ["UINT3", "INT3", "INT6", "UINT4"]


def test_a_streamlined_model_can_be_streamlined_again(streamline, tmp_path):
    net = Network([1, 3, 4, 4])
    once = [node.op_type for node in streamline(net.model(three_lanes(net))).graph.node]
    twice = [node.op_type for node in streamline(onnx.load(tmp_path / "out" / "model.onnx")).graph.node]
    assert sorted(twice) == sorted(once)
