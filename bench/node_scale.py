"""How time and memory grow from 10,000 to 100,000 nodes. A part of each graph needs rewriting for nnapi."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
from measure import ONNXFIT, Command, print_header, print_row, side_by_side
from onnx import helper, numpy_helper

SHAPE = [1, 4, 4, 4]
# An operator, its inputs and its output. Inputs that start with "w" are weights, and "c" scalars.
Step = tuple[str, list[str], str]


def chain(count: int) -> Iterator[Step]:
    ops = ["Conv", "Relu", "Add", "HardSigmoid", "Tanh"]
    for i in range(count):
        op = ops[i % len(ops)]
        operands = {"Conv": [f"w{i}"], "Add": [f"c{i}"]}.get(op, [])
        yield op, [f"t{i - 1}" if i else "x", *operands], f"t{i}"


def fan(count: int) -> Iterator[Step]:
    for i in range(count // 2):
        yield "Conv", ["x", f"w{i}"], f"a{i}"
        yield "HardSigmoid" if i % 4 == 0 else "Relu", [f"a{i}"], f"t{i}"
    yield "Concat", [f"t{i}" for i in range(count // 2)], "joined"


def ladder(count: int) -> Iterator[Step]:
    for i in range(count // 4):
        rung = f"t{i - 1}" if i else "x"
        yield "Conv", [rung, f"w{i}"], f"a{i}"
        yield "HardSigmoid", [f"a{i}"], f"b{i}"
        yield "Add", [rung, f"b{i}"], f"s{i}"
        yield "Relu", [f"s{i}"], f"t{i}"


def save(steps: list[Step], path: Path) -> None:
    rng = np.random.default_rng(0)
    nodes = [helper.make_node(op, inputs, [output], f"{output}_node") for op, inputs, output in steps]
    if nodes[-1].op_type == "Concat":
        nodes[-1].attribute.append(helper.make_attribute("axis", 1))
    weights = [
        numpy_helper.from_array(rng.standard_normal([4, 4, 1, 1] if name[0] == "w" else []).astype(np.float32), name)
        for _, inputs, _ in steps
        for name in inputs
        if name[0] in "wc"
    ]
    source = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, SHAPE)
    result = helper.make_tensor_value_info(steps[-1][2], onnx.TensorProto.FLOAT, [None] * len(SHAPE))
    graph = helper.make_graph(nodes, path.stem, [source], [result], weights)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)


def commands(path: Path, middle: str) -> dict[str, Command]:
    written: Command = ["--no-verify", "-o", path.with_suffix("")]
    return {
        "check": [ONNXFIT, "check", path, "--target", "nnapi"],
        "fit --no-verify": [ONNXFIT, "fit", path, "--target", "nnapi", *written],
        "cut --no-verify": [ONNXFIT, "cut", path, "--end-nodes", middle, *written],
    }


def compare_sizes(kind: Callable[[int], Iterator[Step]], scratch: Path, repeat: int) -> None:
    jobs = []
    for count in (10_000, 100_000):
        steps, path = list(kind(count)), scratch / f"{kind.__name__}{count}.onnx"
        save(steps, path)
        jobs.append(commands(path, steps[len(steps) // 2 - 1][2]))
    for name in jobs[0]:
        small, large = side_by_side([job[name] for job in jobs], repeat, (0, 1) if name == "check" else (0,))
        if not small or not large:
            raise SystemExit(f"{name} failed on the {kind.__name__}")
        cells = [f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in (small, large)]
        growth = [f"{large.seconds / small.seconds:.1f}", f"{large.megabytes / small.megabytes:.1f}"]
        print_row([f"{kind.__name__}, `{name}`", *cells, *growth])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", type=int, default=5)
    options = parser.parse_args()
    print_header("Growth with the node count", ["Graph", "10,000 nodes", "100,000 nodes", "Time", "Memory"])
    with tempfile.TemporaryDirectory() as scratch:
        for kind in (chain, fan, ladder):
            compare_sizes(kind, Path(scratch), options.repeat)


if __name__ == "__main__":
    main()
