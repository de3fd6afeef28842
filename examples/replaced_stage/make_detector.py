"""Writes a tiny detector with random weights: a box head, a score head and their decoding."""

import sys

import numpy as np
import onnx

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["" : 17]>
    detector (float[1,3,32,32] image) => (float[1,6,8,8] detections) <float size = {640}> {
        [stem] edges = Conv<strides = [4, 4]>(image, stem_weights)
        [activation] features = Relu(edges)
        [box_head] raw_boxes = Conv(features, box_weights)
        [score_head] logits = Conv(features, score_weights)
        [to_pixels] boxes = Mul(raw_boxes, size)
        [to_scores] scores = Sigmoid(logits)
        [join] detections = Concat<axis = 1>(boxes, scores)
    }
""")
rng = np.random.default_rng(0)
for name, shape in {"stem": (8, 3, 4, 4), "box": (4, 8, 1, 1), "score": (2, 8, 1, 1)}.items():
    weights = rng.normal(0, 0.2, shape).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"{name}_weights"))
onnx.save(model, sys.argv[1])
