"""Layers that FINN lacks are spelt exactly in those that it has."""

import numpy as np
import onnx
import pytest
from qonnx.core.datatype import DataType
from qonnx.core.modelwrapper import ModelWrapper
from quantized import QONNX, Network, ints, stem
from quantized import streamline as streamline
from support import op_types

NO_REGION = np.zeros(0)


def count(stage, op_type):
    return len(stage.get_nodes_by_op_type(op_type))


def at_opset(model, version):
    model.opset_import[0].version = version
    return model


def sign(net, x, scale=1):
    return net.op("BipolarQuant", x, scale, domain=QONNX)


def signs(net, *shape):
    return sign(net, net.rng.normal(size=shape), np.prod(shape[1:]) ** -0.5)


def transposed_conv(net, x, inputs, outputs, kernel, **attributes):
    shape = (inputs, outputs // attributes.get("group", 1), *kernel)
    scales = net.rng.uniform(0.04, 0.08, (1, shape[1], *[1] * len(kernel)))
    weights = net.quant(net.rng.normal(0, 0.3, shape), scale=scales)
    return net.op("ConvTranspose", x, weights, net.rng.normal(0, 0.2, outputs), **attributes)


def sequence(net, channels=4):
    x = net.quant(net.op("Reshape", "x", ints(1, 3, -1)))
    return net.relu(net.op("Conv", x, net.weights(channels, 3, 1)))


def transposed_convs(net):
    x = net.quant(transposed_conv(net, stem(net), 4, 4, [4, 3], strides=[2, 1], pads=[1, 0, 1, 1]), zero=2)
    window = {"strides": [1, 3], "pads": [3, 0, 0, 2], "output_padding": [0, 2], "dilations": [2, 1], "group": 2}
    return transposed_conv(net, x, 4, 6, [2, 2], **window)


def generator(net):
    x = net.relu(net.op("GlobalAveragePool", stem(net)))
    x = net.op("Add", net.relu(transposed_conv(net, x, 4, 3, [3, 3])), 0.137)
    x = net.quant(transposed_conv(net, x, 3, 2, [3, 3], strides=[2, 2], auto_pad="SAME_UPPER"))
    x = net.op("Gemm", net.op("Flatten", x), net.weights(12, 72), transB=1)
    return net.conv(net.op("Reshape", net.relu(x), ints(1, 2, 2, 3)), 2, 2)


def transposed_sequence(net):
    return transposed_conv(net, sequence(net), 4, 2, [4], strides=[2], pads=[1, 1])


def pixel_shuffles(net):
    x = net.op("DepthToSpace", stem(net, 8), blocksize=2, mode="CRD")
    x = net.op("SpaceToDepth", net.relu(net.conv(x, 2, 2)), blocksize=2)
    # Each pixel of a block has a scale of its own until the quantizer.
    x = net.relu(net.op("DepthToSpace", net.conv(x, 8, 9, 1), blocksize=3))
    return net.op("DepthToSpace", net.conv(x, 1, 4), blocksize=2)


def shuffle_by_transposing(net):
    x = net.op("Reshape", net.quant(net.conv(stem(net), 4, 6, 1), zero=3), ints(1, 3, 2, 1, 4, 6))
    return net.conv(net.op("Reshape", net.op("Transpose", x, perm=[0, 1, 4, 2, 5, 3]), ints(1, 3, 8, 6)), 3, 2)


def shuffle_into_a_join(net):
    x = stem(net, 2)
    fine = net.op("DepthToSpace", net.op("Conv", x, net.weights(8, 2, 1, 1, bits=3)), blocksize=2, mode="CRD")
    return net.conv(net.relu(net.op("Add", fine, net.op("Resize", x, NO_REGION, [1, 1, 2, 2]))), 2, 2, 1)


def crops(net):
    x = net.op("Resize", stem(net), NO_REGION, [1, 1, 3, 2])
    x = net.op("Slice", x, ints(1, 1, 3), ints(4, -4, -1), ints(1, 2, 3), ints(1, 2, 1))
    x = net.op("Pad", net.relu(net.conv(x, 3, 3)), ints(0, 0, -1, 1, 0, 0, 0, -2))
    return net.conv(net.op("Gather", net.relu(net.conv(x, 3, 3, 1, strides=[1, 2])), ints(1, 2), axis=2), 3, 2, 1)


def trim_after_a_quantizer(net):
    x = sequence(net)
    y = net.relu(net.op("Conv", x, net.weights(4, 4, 3), pads=[4, 4], dilations=[2]))
    x = net.relu(net.op("Add", net.op("Slice", y, ints(0), ints(-4), ints(2)), x))
    return net.op("Gemm", net.op("Gather", x, np.int64(-1), axis=2), net.weights(3, 4), transB=1)


def excitation(net, x, bits=4, kernel=(1, 1)):
    squeezed = net.quant(net.op("GlobalAveragePool", x), 6)
    gate = net.op("Sigmoid", net.op("Conv", squeezed, net.weights(4, 4, *kernel), net.rng.normal(size=4)))
    return net.quant(gate, bits, signed=False, scale=1.03 / 2**bits)


def squeeze_and_excite(net):
    x = stem(net)
    return net.conv(net.relu(net.op("Mul", x, excitation(net, x))), 4, 2, 1)


def excitation_by_dense_layers(net):
    x = stem(net)
    gate = net.op("Gemm", net.op("ReduceMean", x, axes=[2, 3], keepdims=0), net.weights(4, 4), transB=1)
    gate = net.op("Reshape", net.quant(net.op("HardSigmoid", gate), signed=False, scale=1 / 15), ints(-1, 4, 1, 1))
    return net.conv(net.op("Mul", x, net.op("Expand", gate, ints(1, 4, 4, 6))), 4, 2)


def rounded_interpolation(net):
    """As QuantUpsamplingBilinear2d computes it."""
    x = net.quant(net.conv(stem(net), 4, 2), scale=0.3)
    x = net.op("Resize", x, NO_REGION, [1, 1, 2, 2], mode="linear", coordinate_transformation_mode="align_corners")
    return net.conv(net.op("Mul", net.op("Round", net.op("Div", x, 0.3)), 0.3), 2, 2)


def wide_excitation(net):
    x = net.quant(net.conv(stem(net), 4, 4), 8, zero=3)
    return net.conv(net.quant(net.op("Mul", excitation(net, x, 8), x), 6), 4, 2, 1)


def excitation_of_a_sum(net):
    x = stem(net)
    main = net.conv(x, 4, 4, 1, bits=3)
    return net.relu(net.op("Add", net.op("Mul", main, excitation(net, main, 3)), x))


def excitation_of_a_sequence(net):
    x = sequence(net)
    return net.relu(net.op("Mul", x, excitation(net, x, kernel=[1])))


def spatial_gate_and_context(net):
    x = stem(net)
    gated = net.quant(net.op("Mul", net.quant(net.conv(x, 4, 1), 3), net.quant(net.conv(x, 4, 4))))
    return net.quant(net.op("Add", gated, excitation(net, x)))


def binary_network(net):
    x = sign(net, net.norm(net.op("Conv", sign(net, "x"), signs(net, 6, 3, 2, 2)), 6))
    x = net.op("MaxPool", x, kernel_shape=[2, 2], strides=[1, 1])
    left = net.quant(net.op("Conv", x, signs(net, 4, 6, 1, 1)), 2, narrow=1)
    x = sign(net, net.op("Add", net.norm(net.op("Conv", x, signs(net, 4, 6, 1, 1)), 4), left))
    return net.op("Gemm", net.op("Flatten", x), signs(net, 5, 32), transB=1)


def bipolar_with_other_readers(net):
    x = sign(net, net.conv(sign(net, "x"), 3, 4, pads=[0, 0, 0, 0]))
    return net.quant(net.op("Add", net.op("Conv", x, signs(net, 4, 4, 1, 1)), x))


NETWORKS = [
    transposed_convs,
    generator,
    transposed_sequence,
    pixel_shuffles,
    shuffle_by_transposing,
    shuffle_into_a_join,
    crops,
    trim_after_a_quantizer,
    squeeze_and_excite,
    excitation_by_dense_layers,
    rounded_interpolation,
    wide_excitation,
    excitation_of_a_sum,
    excitation_of_a_sequence,
    spatial_gate_and_context,
    binary_network,
    bipolar_with_other_readers,
]


def oblong(build, batch=1):
    net = Network([batch, 3, 4, 6])
    return net.model(build(net))


@pytest.mark.parametrize("build", NETWORKS)
def test_network(streamline, build):
    streamline(oblong(build))


@pytest.mark.parametrize("build", [transposed_convs, pixel_shuffles, squeeze_and_excite, binary_network])
def test_a_batch(streamline, build):
    streamline(oblong(build, batch=2))


@pytest.mark.parametrize("version", ["dev", "finn-plus"])
def test_newer_versions_multiply_streams(streamline, version):
    stage = streamline(oblong(wide_excitation), f"finn@{version}")
    products = [node for node in stage.get_nodes_by_op_type("Mul") if stage.get_initializer(node.input[1]) is None]
    assert (len(products), count(stage, "Resize"), count(stage, "Add")) == (1, 1, 1)


def test_bipolar_products_count_matches(streamline):
    stage = streamline(oblong(binary_network))
    assert (count(stage, "XnorPopcountMatMul"), count(stage, "MatMul")) == (4, 0)


def test_a_bipolar_input_becomes_bits(streamline):
    net = Network([1, 24])
    model = ModelWrapper(net.model(net.quant(net.op("Gemm", "x", signs(net, 8, 24), transB=1))))
    model.set_tensor_datatype("x", DataType["BIPOLAR"])
    assert [node.op_type for node in streamline(model.model).graph.node] == ["XnorPopcountMatMul", "MultiThreshold"]


def test_a_causal_trim_pads_the_start_only(streamline):
    net = Network([1, 3, 16])
    x = net.op("Conv", net.quant("x"), net.weights(4, 3, 3), pads=[4, 4], dilations=[2])
    window, _, _ = streamline(net.model(net.relu(net.op("Slice", x, ints(0), ints(-4), ints(2))))).graph.node
    assert onnx.helper.get_node_attr_value(window, "pad_amount") == [0, 4, 0, 0]


def upsampled(alignment, size, factors):
    net = Network([1, 3, *size])
    x = net.op("Add", net.quant("x"), 0.21)
    x = net.op("Resize", x, NO_REGION, [1, 1, *factors], mode="linear", coordinate_transformation_mode=alignment)
    return net.model(net.op("Conv", x, net.weights(2, 3, *[1] * len(size))))


@pytest.mark.parametrize("alignment", ["half_pixel", "asymmetric", "align_corners"])
@pytest.mark.parametrize(("size", "factors"), [([3, 3], [2, 2]), ([2, 4], [3, 4]), ([1, 3], [2, 2]), ([5], [2])])
def test_bilinear_upsampling(streamline, alignment, size, factors):
    streamline(upsampled(alignment, size, factors))


def test_a_last_interpolation_stays_on_the_host(streamline, tmp_path):
    net = Network([1, 3, 4, 4])
    streamline(net.model(net.op("Resize", stem(net), NO_REGION, [1, 1, 4, 4], mode="linear")))
    assert op_types(tmp_path / "out" / "2-host.onnx")[-1] == "Resize"


def tanh_gelu(net, x):
    inner = net.op("Mul", 0.7978846, net.op("Add", x, net.op("Mul", 0.044715, net.op("Mul", x, net.op("Mul", x, x)))))
    return net.op("Mul", 0.5, net.op("Mul", x, net.op("Add", 1, net.op("Tanh", inner))))


ACTIVATIONS = {
    "HardSwish": lambda net, x: net.op("HardSwish", x),
    "HardSigmoid": lambda net, x: net.op("Mul", net.op("HardSigmoid", x, alpha=1 / 6), x),
    "relu6": lambda net, x: net.op("Mul", net.op("Div", x, 6), net.op("Clip", net.op("Add", x, 3), 0, 6)),
    "SiLU": lambda net, x: net.op("Mul", x, net.op("Sigmoid", x)),
    "Erf": lambda net, x: net.op(
        "Mul", net.op("Mul", x, net.op("Add", net.op("Erf", net.op("Div", x, 2**0.5)), 1)), 0.5
    ),
    "Tanh": tanh_gelu,
    "Gelu": lambda net, x: net.op("Gelu", x),
    "approximate": lambda net, x: net.op("Gelu", x, approximate="tanh"),
    "Mish": lambda net, x: net.op("Mish", x),
    "PRelu": lambda net, x: net.op("PRelu", x, np.reshape([-0.3, 0.2, 0, -1], (4, 1, 1))),
    "peak": lambda net, x: net.op("Neg", net.op("Abs", x)),
    "two turns": lambda net, x: net.op("Sub", net.op("Tanh", net.op("Mul", x, 3)), x),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_on_every_input(onnxfit, tmp_path, name):
    """Each channel sees all 256 codes, and `fit` compares each result with ONNX Runtime's."""
    net = Network([1, 4, 16, 16])
    x = net.norm(net.quant("x", 8, scale=0.04), 4)
    onnx.save(at_opset(net.model(net.quant(ACTIVATIONS[name](net, x), 6, scale=0.0513)), 20), tmp_path / "in.onnx")
    codes = np.arange(-128, 128, dtype=np.float32).reshape(16, 16)
    np.save(tmp_path / "x.npy", np.broadcast_to(codes * 0.04, (1, 4, 16, 16)))
    report = onnxfit("fit", "in.onnx", "--target", "finn", "--input", "x=x.npy", "-o", "out").stdout
    assert "the codes of 1 quantizer match" in " ".join(report.split()) and "other side" not in report
    assert op_types(tmp_path / "out" / "1-device.onnx").count("MultiThreshold") == 2


def activations_among_layers(net):
    silu = ACTIVATIONS["SiLU"]
    x = net.quant(silu(net, net.conv(stem(net), 4, 4)), 5, scale=0.09)
    x = silu(net, net.op("Add", net.conv(x, 4, 4, 1, bits=3), x))
    x = net.quant(net.op("MaxPool", x, kernel_shape=[3, 3], pads=[1, 1, 1, 1]), scale=0.15)
    return net.conv(sign(net, net.op("Add", silu(net, net.conv(x, 4, 4, group=4)), 0.1)), 4, 2, 1)


def test_activations_among_layers(streamline):
    streamline(oblong(activations_among_layers))


def test_hard_swish_before_an_unsigned_quantizer_only_rises(streamline):
    """Power-of-two scales put some results on boundaries, such as HardSwish(0.75) = 7.5 / 16."""
    net = Network([1, 3, 16, 16])
    weights = net.quant(net.rng.normal(size=(4, 3, 1, 1)), scale=0.5)
    x = net.op("HardSwish", net.op("Conv", net.quant("x", scale=0.25), weights))
    stage = streamline(at_opset(net.model(net.quant(x, 6, signed=False, scale=0.0625)), 14))
    assert [node.op_type for node in stage.graph.node] == ["MatMul", "MultiThreshold"]
