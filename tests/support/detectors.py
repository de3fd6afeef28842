"""Small networks with the heads of well-known families, as exporters write them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

CLASSES = 3
STRIDES = (8, 16)
SIZE = 64


class Net:
    def __init__(self):
        self.nodes, self.weights, self.rng = [], [], np.random.default_rng(0)

    def constant(self, value):
        array = np.asarray(value)
        name = f"c{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(array.astype("f4") if array.dtype.kind == "f" else array, name))
        return name

    def op(self, op, *inputs, name=None, outputs=1, **attributes):
        name = name or f"{op}_{len(self.nodes)}"
        results = [f"{name}:{i}" for i in range(outputs)]
        operands = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, operands, results, name, **attributes))
        return results[0] if outputs == 1 else results

    def conv(self, x, channels, name=None, stride=1, width=8):
        weights = self.rng.normal(0, 1.5 / stride / width**0.5, (channels, width, stride, stride))
        return self.op("Conv", x, weights, self.rng.normal(0, 0.1, channels), name=name, strides=[stride] * 2)

    def block(self, x, name=None, **options):
        x = self.conv(x, 8, **options)
        return self.op("Mul", x, self.op("Sigmoid", x), name=name)

    def features(self):
        fine = self.block(self.block(self.block("image", stride=2, width=3), stride=2), stride=2)
        return fine, self.block(fine, stride=2)

    def heads(self, features, name, channels):
        return [self.conv(self.block(x), channels, f"{name}{level}") for level, x in enumerate(features)]

    def flat(self, maps, channels):
        return self.op("Concat", *(self.op("Reshape", x, [1, channels, -1]) for x in maps), axis=2)

    def save(self, path, *outputs):
        image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, SIZE, SIZE])
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", [image], results, self.weights)
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(onnx.shape_inference.infer_shapes(model, strict_mode=True), path)
        return path


def grid(stride):
    return np.stack(np.meshgrid(*[np.arange(SIZE // stride, dtype=float)] * 2))


ANCHORS = np.concatenate([grid(stride).reshape(1, 2, -1) + 0.5 for stride in STRIDES], axis=2)
# As if the image were 640 wide.
PIXELS = np.concatenate([np.full((1, (SIZE // stride) ** 2), 10.0 * stride) for stride in STRIDES], axis=1)


def boxes_and_scores(net, features):
    pairs = zip(net.heads(features, "box", 16), net.heads(features, "cls", CLASSES), strict=True)
    joined = net.flat([net.op("Concat", *pair, axis=1) for pair in pairs], 16 + CLASSES)
    bins, logits = net.op("Split", joined, [16, CLASSES], axis=1, outputs=2)
    bins = net.op("Softmax", net.op("Transpose", net.op("Reshape", bins, [1, 4, 4, -1]), perm=[0, 2, 1, 3]), axis=1)
    sides = net.op("Reshape", net.op("Conv", bins, np.arange(4.0).reshape(1, 4, 1, 1), name="dfl"), [1, 4, -1])
    near, far = net.op("Split", sides, [2, 2], axis=1, outputs=2)
    corners = net.op("Concat", net.op("Sub", ANCHORS, near), net.op("Add", ANCHORS, far), axis=1)
    return net.op("Mul", corners, PIXELS), net.op("Sigmoid", logits)


def yolov8(net):
    return [net.op("Concat", *boxes_and_scores(net, net.features()), axis=1, name="join")]


def yolov8_seg(net):
    features = net.features()
    proto = net.block(features[0], name="proto")
    masks = net.flat(net.heads(features, "mask", 8), 8)
    return net.op("Concat", *boxes_and_scores(net, features), masks, axis=1), proto


def yolov8_pose(net):
    features = net.features()
    points = net.op("Reshape", net.flat(net.heads(features, "point", 6), 6), [1, 2, 3, -1])
    where, seen = net.op("Split", points, [2, 1], axis=2, outputs=2)
    where = net.op("Mul", net.op("Add", net.op("Mul", where, 2.0), ANCHORS), PIXELS)
    points = net.op("Reshape", net.op("Concat", where, net.op("Sigmoid", seen), axis=2), [1, 6, -1])
    return [net.op("Concat", *boxes_and_scores(net, features), points, axis=1)]


def yolov10(net):
    boxes, scores = boxes_and_scores(net, net.features())
    best, index = net.op("TopK", net.op("ReduceMax", scores, axes=[1]), [5], outputs=2)
    chosen = net.op("GatherElements", boxes, net.op("Tile", index, [1, 4, 1]), axis=2)
    return [net.op("Concat", chosen, best, axis=1)]


def yolov5(net):
    levels = []
    for stride, head in zip(STRIDES, net.heads(net.features(), "head", 16), strict=True):
        cells = net.op("Reshape", head, [1, 2, 8, SIZE // stride, SIZE // stride])
        cells = net.op("Sigmoid", net.op("Transpose", cells, perm=[0, 1, 3, 4, 2]))
        xy, wh, scores = net.op("Split", cells, [2, 2, 4], axis=4, outputs=3)
        xy = net.op("Mul", net.op("Add", net.op("Mul", xy, 2.0), grid(stride).transpose(1, 2, 0)), float(stride))
        wh = net.op("Mul", net.op("Pow", net.op("Mul", wh, 2.0), 2.0), [30.0, 61.0])
        levels.append(net.op("Reshape", net.op("Concat", xy, wh, scores, axis=4), [1, -1, 8]))
    return [net.op("Concat", *levels, axis=1)]


def without_concat(net):
    factors = np.array([640.0, 640, 640, 640, 1, 1]).reshape(6, 1, 1)
    return [net.op("Mul", net.op("Sigmoid", head), factors) for head in net.heads(net.features(), "head", 6)]


def yolox(net):
    features = net.features()
    heads = zip(*(net.heads(features, *head) for head in (("box", 4), ("obj", 1), ("cls", CLASSES))), strict=True)
    maps = [net.op("Concat", box, net.op("Sigmoid", obj), net.op("Sigmoid", cls), axis=1) for box, obj, cls in heads]
    return [net.op("Transpose", net.flat(maps, 5 + CLASSES), perm=[0, 2, 1])]


def ssd(net):
    features = net.features()

    def rows(name, channels):
        maps = (net.op("Transpose", x, perm=[0, 2, 3, 1]) for x in net.heads(features, name, 2 * channels))
        return net.op("Concat", *(net.op("Reshape", x, [1, -1, channels]) for x in maps), axis=1)

    return rows("box", 4), net.op("Softmax", rows("cls", CLASSES), axis=2)


def classifier(net):
    coarse = net.features()[1]
    mixed = net.op("Concat", net.conv(coarse, 4), net.op("Sigmoid", net.conv(coarse, 4)), axis=1)
    pooled = net.op("Flatten", net.op("GlobalAveragePool", mixed))
    return [net.op("Softmax", net.op("Gemm", pooled, net.rng.normal(size=(8, 5))))]


def backbone(net):
    coarse = net.features()[1]
    mixed = net.op("Concat", *(net.op("Relu", net.conv(coarse, 4)) for _ in range(2)), axis=1)
    return [net.op("GlobalAveragePool", mixed)]


def segmenter(net):
    fine, coarse = net.features()
    joined = net.op("Concat", fine, net.op("Resize", coarse, "", [1.0, 1.0, 2.0, 2.0]), axis=1)
    return [net.op("Sigmoid", net.op("Resize", net.conv(joined, 1, width=16), "", [1.0, 1.0, 2.0, 2.0]))]


def attention(net):
    tokens = net.op("Transpose", net.op("Reshape", net.features()[1], [1, 8, -1]), perm=[0, 2, 1])
    weights = net.op("Softmax", net.op("MatMul", tokens, net.op("Transpose", tokens, perm=[0, 2, 1])))
    return [net.op("Add", net.op("MatMul", net.op("MatMul", weights, tokens), net.rng.normal(size=(8, 8))), tokens)]


def save(family, folder):
    net = Net()
    return net.save(folder / f"{family.__name__}.onnx", *family(net))
