"""Random graphs under random targets and flags give a legal, equal model or a clean refusal.

    PYTHONPATH=build/python:tests/support python tests/driver/test_random_graphs.py --first 0 --count 20000

Python's ONNX Runtime runs the original, model.onnx and the chain of stages on inputs that onnxfit never sees:
usual, whole-numbered, long, short, empty and non-finite ones, and ones whose sizes share a name but not a value.

An input counts if the original runs on it, unless ONNX Runtime's result is arbitrary: a Concat of mismatched empty
tensors, a negative axis in the reduction of an empty one, a margin wider than it can mirror or wrap, a Loop of
no iterations, a pool over an empty image (which it refuses unless the batch is empty too).

On each such input the rewrite must run, and give the same types and shapes. Every element that is finite in the
original must be within 1e-4 of the output's peak, plus four times what errors of 2e-6 in the original's own rounded
results move that element. That holds through NaN and infinity too, so a comparison or a Where keeps its answer.
An element that is not finite in the original is judged only by what follows from it. docs/numerics.md gives the
exceptions:

- A convolution, an AveragePool or a Resize may gain weights of zero. If it reads NaN or infinity, more of its elements
  may be lost to them. The others must be right; what is computed from them is not judged.
- The same goes for a matrix product or a recurrent layer, where a model input that is not finite reaches it.
- ONNX Runtime's max pools give the lowest float for -inf, unlike ONNX and PyTorch. What follows is not judged,
  nor is what follows a power of -inf.
- ONNX does not say where NaN ranks. What follows a reduction or pool by order, or a TopK, over a NaN is not judged.
  Nor is what follows Erf(NaN), for which ONNX Runtime gives 1.
"""

import argparse
import collections
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxfit
from dynamic_graphs import dynamic_model
from reference_runs import Reference, input_shapes, make_samples, open_session, run
from support import ROOT, make_model, op_types, read_plan

COMMON = ["Add", "Sub", "Mul", "Div", "Exp", "Max", "Where", "Slice", "Concat", "Gather", "Transpose", "Pad", "Conv"]
PLUMBING = ["Reshape", "Shape", "Cast", "MatMul", "ReduceSum", "Expand", "Unsqueeze", "Squeeze", "Relu", "Clip"]
TARGETS = [target.name for target in onnxfit.targets() if target.name != "finn"]
# A refusal because the results differ is safe, but is the fault of a rule all the same.
FAULTS = ["wrong", "illegal", "results differ", "error", "crash"]
NO_SAMPLE = -1
PYTHONPATH = os.pathsep.join([str(ROOT / "build" / "python"), str(ROOT / "tests" / "support")])


def random_options(model, rng):
    present = sorted({node.op_type for node in model.graph.node})
    names = sorted({size for shape in input_shapes(model).values() for size in shape if isinstance(size, str)})
    options = {"verify": rng.random() < 0.03}
    if rng.random() < 0.45:
        options["target"] = rng.choice(TARGETS)
    if rng.random() < 0.1:
        options["allow"] = sorted({*rng.sample(COMMON, 11), *PLUMBING, *rng.sample(present, len(present) // 2)})
    elif rng.random() < (0.3 if "target" in options else 0.85):
        options["deny"] = sorted({*rng.sample(present, min(len(present), rng.randint(1, 3))), rng.choice(COMMON)})
    if rng.random() < 0.15:
        options["max_rank"] = rng.choice([3, 4, 4])
    if rng.random() < 0.2 and "target" not in options:
        options["opset"] = rng.choice([9, 11, 13, 17, 21])
    if rng.random() < 0.6:
        options["host_fallback"] = rng.random() < 0.8
    if names and rng.random() < 0.3:
        pinned = rng.sample(names, rng.choice([1, len(names)]))
        options["dims"] = {name: rng.choice([0, 1, 2, 3, 4, 4, 5, 5, 6, 7]) for name in pinned}
    return options


def as_flags(options):
    flags = []
    for key, value in options.items():
        flag = key.replace("_", "-")
        if key == "dims":
            flags += [f"--dim {name}={size}" for name, size in value.items()]
        elif isinstance(value, bool):
            flags += [f"--no-{flag}"] if not value else [f"--{flag}"] * (key != "verify")
        else:
            flags.append(f"--{flag} {','.join(value) if isinstance(value, list) else value}")
    return " ".join(flags)


def broken_limit(path, options):
    model = onnx.load(path)
    # A body that passes a value on needs an Identity for it, whatever the target.
    ops = set(op_types(path)) - {"Constant", "Identity"} | {node.op_type for node in model.graph.node}
    if refused := ops & set(options.get("deny", [])) or ops - set(options.get("allow", ops)):
        return f"it holds {sorted(refused)}"
    if options.get("opset", model.opset_import[0].version) != model.opset_import[0].version:
        return f"its opset is {model.opset_import[0].version}"
    computed = {name for node in model.graph.node for name in node.output}
    values = [value for value in (*model.graph.value_info, *model.graph.output) if value.name in computed]
    rank = max((len(value.type.tensor_type.shape.dim) for value in values), default=0)
    return f"it has rank {rank}" if rank > options.get("max_rank", rank) else None


def checker_complaint(model):
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return None


def judge_folder(folder, reference, traces, options):
    plan = read_plan(folder)
    stages = [stage["file"] for stage in plan["stages"]]
    for stage in plan["stages"]:
        if stage["place"] == "device" and (fault := broken_limit(folder / stage["file"], options)):
            return "illegal", f"{stage['file']}: {fault}"
    for files in {(plan["model"],): None, tuple(stages): None}:
        for file in files:
            if (complaint := checker_complaint(folder / file)) and not checker_complaint(reference.model):
                return "illegal", f"{file}: {complaint}"
        try:
            sessions = [open_session(folder / file) for file in files]
        except Exception as error:
            return "wrong", f"{' '.join(files)}: {error}"
        for kind, tensors in traces.items():
            results = {name: tensors[name] for name in input_shapes(reference.model)}
            where = f"{' '.join(files)} on {kind} inputs {[x.shape for x in results.values()]}"
            try:
                for session in sessions:
                    results |= run(session, results)
            except Exception as error:
                if reference.is_settled(tensors):
                    return "wrong", f"{where}: {error}"
                continue
            if difference := reference.difference(tensors, results):
                return "wrong", f"{where}: {difference}"
    return "right", ""


def make_case(seed):
    model = dynamic_model(seed)
    return model, random_options(model, random.Random(seed))


def judge(seed, finite, folder, skipped, running):
    """Returns the outcome and its details. `running` shows the sample that the original is being run on."""
    model, options = make_case(seed)
    try:
        reference = Reference(model)
    except Exception as error:
        return "original never runs", str(error)
    traces = {}
    samples = make_samples(model, options.get("dims", {}), np.random.default_rng(seed))
    for running.value, (kind, inputs) in enumerate(samples.items()):
        tensors = running.value not in skipped and reference.trace(inputs)
        if tensors and (not finite or all(np.isfinite(x).all() for x in tensors.values())):
            traces[kind] = tensors
    running.value = NO_SAMPLE
    if not traces:
        return "original never runs", ""
    try:
        onnxfit.fit(model, folder, **options)
    except onnxfit.DoesNotFitError:
        return ("error", "a refusal left files") if folder.exists() else ("does not fit", "")
    except onnxfit.MismatchError as error:
        return "results differ", str(error)
    except onnxfit.Error as error:
        return "error", str(error)
    return judge_folder(folder, reference, traces, options)


def judge_apart(seed, finite):
    """Judges in a process of its own. A sample on which the original crashes is one that it does not accept."""
    context = multiprocessing.get_context("fork")
    running = context.RawValue("i", NO_SAMPLE)
    skipped = set()

    def work(sender, folder):
        signal.alarm(300)
        sender.send(judge(seed, finite, folder, skipped, running))

    while True:
        receiver, sender = context.Pipe(duplex=False)
        with tempfile.TemporaryDirectory() as scratch, receiver:
            process = context.Process(target=work, args=(sender, Path(scratch) / "out"))
            process.start()
            sender.close()
            try:
                return receiver.recv()
            except EOFError:
                pass
            finally:
                process.join()
        if running.value == NO_SAMPLE or process.exitcode > 0:
            return "crash", f"exit status {process.exitcode}"
        skipped.add(running.value)


def campaign(seeds, finite):
    warnings.simplefilter("ignore")
    # The processes inherit what this loads.
    model = make_model("(float[N] x) => (float[N] y) { y = Relu(x) }")
    Reference(onnx.shape_inference.infer_shapes(model))
    onnxfit.fit(model, deny=["Relu"])
    tally = collections.Counter()
    try:
        for seed in seeds:
            outcome, details = judge_apart(seed, finite)
            tally[outcome] += 1
            if outcome in FAULTS:
                model, options = make_case(seed)
                print(f"seed {seed}: {outcome}: {' '.join(details.split())[:400]}")
                print(f"flags: {as_flags(options)}\n{onnx.printer.to_text(model)}\n", flush=True)
    finally:
        print(", ".join(f"{outcome}: {tally[outcome]}" for outcome in dict.fromkeys(["right", *tally, *FAULTS])))
    return tally["right"] > len(seeds) / 3 and not any(tally[fault] for fault in FAULTS)


def test_random_graphs_fit_or_are_refused():
    # Forking is safe only in a process without the threads that other tests leave behind.
    command = [sys.executable, __file__, "--first", "0", "--count", "400"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": PYTHONPATH})
    assert done.returncode == 0, done.stdout + done.stderr


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000, help="how many graphs")
    parser.add_argument("--finite", action="store_true", help="leave out runs that hold a NaN or an infinity")
    arguments = parser.parse_args()
    sys.exit(0 if campaign(range(arguments.first, arguments.first + arguments.count), arguments.finite) else 1)
