"""Changes one thing in a fitted model, and asks whether `onnxfit verify` notices.

As a program, it tries the models that it is given:

    python tests/support/mutants.py MODEL.onnx [--count N] [-- FIT_FLAGS...]
"""

import argparse
import itertools
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from support import ONNXFIT, read_plan, run_ort

NOTICEABLE = 1e-3
OTHER_MODES = {b"constant": b"edge", b"edge": b"reflect", b"reflect": b"edge", b"nearest": b"linear", b"DCR": b"CRD"}


def graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def change_tensor(tensor, rng):
    values = numpy_helper.to_array(tensor).copy()
    flat = values.reshape(-1)
    if values.ndim > 1 and len(values) > 1:
        a, b = rng.choice(len(values), 2, replace=False)
        values[[a, b]] = values[[b, a]]
        change = f"channels {a} and {b}"
    elif values.dtype.kind == "f":
        index = rng.integers(flat.size)
        flat[index] += rng.choice([0.02, 0.2]) * max(np.abs(flat[np.isfinite(flat)]).mean(), 1e-3)
        change = f"element {index}"
    else:
        flat[:] = np.roll(flat, 2) if flat.size > 2 else flat + 1
        change = "integers"
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return f"{change} of {tensor.name}"


def change_attribute(attribute, rng):
    if attribute.type == onnx.AttributeProto.FLOAT:
        attribute.f = attribute.f * rng.choice([1.1, 10]) or 0.1
    elif attribute.type == onnx.AttributeProto.INT:
        attribute.i = int(not attribute.i)
    elif attribute.type == onnx.AttributeProto.STRING:
        attribute.s = OTHER_MODES[attribute.s]
    else:
        # Moves one unit of padding to the other side, which keeps the sizes.
        axis = int(np.argmax(attribute.ints))
        attribute.ints[axis] -= 1
        attribute.ints[(axis + len(attribute.ints) // 2) % len(attribute.ints)] += 1
    return attribute.name


def is_changeable(attribute):
    numbers = attribute.type in (onnx.AttributeProto.FLOAT, onnx.AttributeProto.INT)
    return numbers or attribute.s in OTHER_MODES or (attribute.name == "pads" and any(attribute.ints))


def mutate(model, rng):
    """Changes a bias, a scalar, two channels, a pad or an attribute, in any graph. Returns what."""
    sites = []
    for graph in graphs(model.graph):
        attributes = [(node, attribute) for node in graph.node for attribute in node.attribute]
        tensors = [*graph.initializer, *(attribute.t for _, attribute in attributes if attribute.HasField("t"))]
        sites += [
            lambda t=t: change_tensor(t, rng) for t in tensors if np.prod(t.dims) > 0 and t.data_type in (1, 6, 7)
        ]
        sites += [
            lambda n=node, a=attribute: f"{change_attribute(a, rng)} of {n.op_type} {n.output[0]}"
            for node, attribute in attributes
            if is_changeable(attribute)
        ]
    return sites[rng.integers(len(sites))]()


def movement(expected, mutant, feeds):
    """The largest relative error of an output."""
    worst = 0
    for want, feed in zip(expected, feeds, strict=True):
        try:
            got = run_ort(mutant, feed)
        except Exception:
            return np.inf
        for name, values in want.items():
            if got[name].shape != values.shape:
                return np.inf
            error = np.linalg.norm(got[name].astype(float) - values) / max(np.linalg.norm(values.astype(float)), 1e-12)
            worst = max(worst, np.nan_to_num(error, nan=np.inf))
    return worst


def try_mutants(original, flags, feeds, count, folder):
    """Returns a tally, and the mutants that move an output on `feeds` but pass. onnxfit never sees `feeds`."""
    subprocess.run([ONNXFIT, "fit", original, *flags, "--no-verify", "-q", "-o", folder / "fitted"], check=True)
    whole = folder / "fitted" / read_plan(folder / "fitted")["model"]
    expected = [run_ort(whole, feed) for feed in feeds]
    pins = [word for flag, value in itertools.pairwise(flags) if flag == "--value" for word in (flag, value)]
    tally, missed = Counter(), []
    for seed in range(count):
        model = onnx.load(whole)
        change = mutate(model, np.random.default_rng(seed))
        onnx.save(model, folder / "mutant.onnx")
        done = subprocess.run(
            [ONNXFIT, "verify", original, folder / "mutant.onnx", *pins], capture_output=True, text=True
        )
        if done.returncode == 1:
            tally["caught"] += 1
        elif (moved := movement(expected, folder / "mutant.onnx", feeds)) <= NOTICEABLE:
            tally["harmless"] += 1
        else:
            tally["missed"] += 1
            missed.append(f"seed {seed}: {change} moves an output by {moved:.1e}: {done.stdout}{done.stderr}")
    shutil.rmtree(folder / "fitted")
    return tally, missed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--feeds", type=Path, nargs="+", required=True, help="npz files with one run's inputs each")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("flags", nargs="*", help="for fit")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        feeds = [dict(np.load(path)) for path in args.feeds]
        tally, missed = try_mutants(args.model, args.flags, feeds, args.count, Path(scratch))
    print(*missed, f"{args.model.name}: {dict(tally)}", sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
