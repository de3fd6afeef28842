"""Tree ensembles and support vector machines against ONNX Runtime, on their thresholds and on missing values."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import assert_same_results, op_types, run_ort

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
LARGEST = float(np.finfo(np.float32).max)
POINTS = [-np.inf, -LARGEST, -1.5, 0.0, 1e-30, 0.1, 1.0, 2.0, LARGEST, np.inf]
FEATURES = 4
# Denying these leaves each strategy alone.
STRATEGIES = {"trees-via-matmul": "Cast", "trees-via-gather": "MatMul,Gemm,Conv,Einsum,Reshape"}


def edge_samples(count=400):
    values = np.array([*POINTS, np.nan, -0.0], np.float32)
    with np.errstate(over="ignore"):
        values = np.concatenate([values, values, np.nextafter(values, np.inf), np.nextafter(values, -np.inf)])
    return np.random.default_rng(1).choice(values, (count, FEATURES))


def grow(prefix, votes, trees=5, depth=4, modes=MODES, points=POINTS):
    """The attributes of seeded trees. `votes` gives a leaf's weight for each target."""
    rng = np.random.default_rng(0)
    nodes, weights = [], []

    def add(tree, start, level):
        number = len(nodes) - start
        nodes.append(node := [tree, number, "LEAF", 0, 0.0, 0, 0, 0])
        if level == depth or (level > 1 and rng.random() < 0.2):
            weights.extend((tree, number, int(target), float(weight)) for target, weight in votes(rng).items())
        else:
            test = [
                str(rng.choice(modes)),
                int(rng.integers(FEATURES)),
                float(rng.choice(points)),
                int(rng.integers(2)),
            ]
            node[2:] = [*test, add(tree, start, level + 1), add(tree, start, level + 1)]
        return number

    for tree in range(trees):
        add(tree, len(nodes), 0)
    of_nodes = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    names = [f"nodes_{key}" for key in of_nodes.split()]
    names += [f"{prefix}_{key}" for key in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, [*zip(*nodes, strict=True), *zip(*weights, strict=True)], strict=True))


def save(path, op, attributes, batch="N", version=3):
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, [batch, None])]
    if op.endswith("Classifier"):
        kind = TensorProto.STRING if "classlabels_strings" in attributes else TensorProto.INT64
        outputs.insert(0, helper.make_tensor_value_info("label", kind, [batch]))
    node = helper.make_node(op, ["x"], [output.name for output in outputs], domain="ai.onnx.ml", **attributes)
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [batch, FEATURES])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", version)]
    onnx.save(
        helper.make_model(helper.make_graph([node], "g", [x], outputs), opset_imports=opsets, ir_version=10), path
    )
    return path


def one_of_three(rng):
    return {rng.integers(3): rng.normal()}


def pure_leaf(rng):
    return {rng.integers(3): 0.01}


def classifier(votes, labels=(5, 3, 8), **attributes):
    key = "classlabels_strings" if isinstance(labels[0], str) else "classlabels_int64s"
    return "TreeEnsembleClassifier", grow("class", votes) | {key: labels} | attributes


def regressor(votes=one_of_three, n_targets=3, **attributes):
    return "TreeEnsembleRegressor", grow("target", votes) | {"n_targets": n_targets} | attributes


ENSEMBLES = {
    "classes without a vote": classifier(lambda rng: {rng.integers(3): -rng.random()}),
    "base values": classifier(one_of_three, base_values=[0.5, -0.2, 0.1], post_transform="SOFTMAX"),
    "zeros left out": classifier(one_of_three, ["a", "b", "c"], post_transform="SOFTMAX_ZERO"),
    "margin": classifier(lambda rng: {0: rng.normal()}, [7, 9], base_values=[0.3], post_transform="LOGISTIC"),
    "margin of the second class": classifier(lambda rng: {1: rng.normal()}, ["no", "yes"]),
    "two scores": classifier(lambda rng: {0: rng.normal(), 1: rng.normal()}, [7, 9], post_transform="SOFTMAX"),
    "average": regressor(aggregate_function="AVERAGE", base_values=[1.0, 2.0, 3.0], post_transform="LOGISTIC"),
    "minimum": regressor(aggregate_function="MIN"),
    "maximum": regressor(aggregate_function="MAX", base_values=[1.0, 2.0, 3.0]),
    "probit": regressor(lambda rng: {0: rng.random() / 13}, 1, post_transform="PROBIT"),
}


def fit_without(onnxfit, model, denied):
    done = onnxfit("fit", model, "--deny", denied, "--json", "-o", "out")
    assert not [op for op in op_types(model.parent / "out" / "model.onnx") if op.startswith(("Tree", "SVM"))]
    return json.loads(done.stdout)["rules"]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", ENSEMBLES)
def test_ensembles_decide_as_the_original(onnxfit, tmp_path, name, strategy):
    op, attributes = ENSEMBLES[name]
    model = save(tmp_path / "model.onnx", op, attributes)
    assert strategy in fit_without(onnxfit, model, f"ai.onnx.ml:{op},{STRATEGIES[strategy]}")
    for count in (400, 0):
        assert_same_results(model, tmp_path / "out", {"x": edge_samples(count)})


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("missing", [[0, 1, 0], [1, 0, 1]])
def test_sets_of_categories(onnxfit, tmp_path, missing, strategy):
    def tensor(values, dtype=np.float32):
        return numpy_helper.from_array(np.array(values, dtype))

    attributes = {
        "tree_roots": [0],
        "n_targets": 2,
        "nodes_featureids": [0, 1, 2],
        "nodes_modes": tensor([6, 1, 6], np.uint8),
        "nodes_splits": tensor([0, 0.1, 0]),
        "membership_values": tensor([2, 30, 0, 5, np.nan, 1, np.nan]),
        "nodes_missing_value_tracks_true": missing,
        "nodes_truenodeids": [1, 0, 2],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [2, 1, 3],
        "nodes_falseleafs": [0, 1, 1],
        "leaf_targetids": [0, 1, 0, 1],
        "leaf_weights": tensor([1, 2, 3, 4]),
    }
    model = save(tmp_path / "model.onnx", "TreeEnsemble", attributes, version=5)
    assert strategy in fit_without(onnxfit, model, f"ai.onnx.ml:TreeEnsemble,{STRATEGIES[strategy]}")
    assert_same_results(model, tmp_path / "out", {"x": edge_samples()})


@pytest.mark.parametrize("trees", [4, 20, 30])
def test_two_classes_with_probabilities(onnxfit, tmp_path, trees):
    # ONNX Runtime 1.26 takes these for margins, unlike 1.24 and 1.32, so it gives only the sum here.
    op, attributes = classifier(pure_leaf, [7, 9], **grow("class", lambda rng: {0: rng.integers(2) / trees}, trees))
    model = save(tmp_path / "model.onnx", op, attributes)
    fit_without(onnxfit, model, f"ai.onnx.ml:{op}")
    inputs = {"x": edge_samples()}
    total = run_ort(model, inputs)["y"][:, 1]
    results = run_ort(tmp_path / "out" / "model.onnx", inputs)
    assert np.isclose(total, 0.5).any()
    np.testing.assert_allclose(results["y"], np.stack([1 - total, total], 1), atol=1e-6)
    np.testing.assert_array_equal(results["label"], np.where(total > 0.5, 9, 7))


def deep_forest(path):
    attributes = grow("class", pure_leaf, 100, 9, ["BRANCH_LEQ"], POINTS[2:-2]) | {"classlabels_int64s": [0, 1, 2]}
    return save(path, "TreeEnsembleClassifier", attributes, batch=400)


def test_a_deep_forest_stays_small_and_keeps_tied_votes(onnxfit, tmp_path):
    model = deep_forest(tmp_path / "model.onnx")
    onnxfit("fit", model, "--target", "tensorrt", "-o", "out")
    assert (tmp_path / "out" / "model.onnx").stat().st_size < 2 * model.stat().st_size
    inputs = {"x": edge_samples()}
    scores = np.sort(run_ort(model, inputs)["y"])
    assert (scores[:, -1] == scores[:, -2]).any()
    assert_same_results(model, tmp_path / "out", inputs)


def test_a_deep_forest_without_comparisons(onnxfit, tmp_path):
    model = deep_forest(tmp_path / "model.onnx")
    onnxfit("fit", model, "--target", "nnapi", "--approximate", "-o", "out")
    x = edge_samples()
    assert_same_results(model, tmp_path / "out", {"x": np.where(np.isnan(x), 0, x)})


def test_the_host_marks_missing_features_for_a_deep_forest(onnxfit, tmp_path):
    model = deep_forest(tmp_path / "model.onnx")
    onnxfit("fit", model, "--target", "nnapi", "-o", "out")
    assert "Gather" in op_types(tmp_path / "out" / "1-device.onnx")
    assert (tmp_path / "out" / "model.onnx").stat().st_size < 2 * model.stat().st_size
    assert_same_results(model, tmp_path / "out", {"x": edge_samples()})


def test_string_labels_stay_on_the_host(onnxfit, tmp_path):
    model = save(tmp_path / "model.onnx", *classifier(one_of_three, ["a", "b", "c"]), batch=400)
    onnxfit("fit", model, "--target", "tensorrt", "--host-fallback", "-o", "out")
    assert op_types(tmp_path / "out" / "1-host.onnx")[-1] == "Gather"
    assert_same_results(model, tmp_path / "out", {"x": edge_samples()})


def machine(kernel, classes, spread=1.0):
    rng = np.random.default_rng(0)
    vectors = {
        "kernel_type": kernel,
        "kernel_params": [0.3, 0.2, 3.0],
        "support_vectors": (spread * rng.normal(size=12 * FEATURES) + 1).tolist(),
        "coefficients": rng.normal(size=12 * max(classes - 1, 1)).tolist(),
        "rho": (rng.normal(size=max(classes * (classes - 1) // 2, 1)) / 9).tolist(),
    }
    if classes == 1:
        return "SVMRegressor", vectors | {"n_supports": 12}
    labels = {"classlabels_ints": [9, 2, 4, 7][:classes], "vectors_per_class": [12 // classes] * classes}
    return "SVMClassifier", vectors | labels


@pytest.mark.parametrize("classes", [1, 2, 4])
@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(onnxfit, tmp_path, kernel, classes):
    op, attributes = machine(kernel, classes)
    model = save(tmp_path / "model.onnx", op, attributes)
    fit_without(onnxfit, model, f"ai.onnx.ml:{op}")
    x = np.random.default_rng(1).normal(1, 1, (200, FEATURES)).astype(np.float32)
    assert_same_results(model, tmp_path / "out", {"x": x})


def test_a_radial_kernel_keeps_small_distances_between_large_features(onnxfit, tmp_path):
    op, attributes = machine("RBF", 1, spread=1e4)
    model = save(tmp_path / "model.onnx", op, attributes)
    fit_without(onnxfit, model, f"ai.onnx.ml:{op}")
    x = np.array(attributes["support_vectors"], np.float32).reshape(-1, FEATURES) + 0.5
    assert_same_results(model, tmp_path / "out", {"x": x})
