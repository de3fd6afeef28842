"""Compares a profile's verdicts with those of the vendor's own software.

Run it with the Python of an environment that has onnx, onnxruntime and one of onnxruntime-qnn, rknn-toolkit2 or OpenCV.
It judges the given models, or random graphs, or else the models of cases.py. The vendor's answers are kept in FOLDER.
"""

import argparse
import importlib
import json
import os
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from cases import all_cases
from graphs import random_graph
from reduce import reduce
from reference import evaluate, float16_error, inputs_of, sample, worst_error
from vendors import Run, Tensors, run_opencv, run_qnn, run_rknn
from worker import Worker

ONNXFIT = Path(__file__).parents[2] / "build" / "bin" / "onnxfit"
WRONG = "other results"
# Errors of one step in 256 add up.
EIGHT_BIT_TOLERANCE = 0.2


@dataclass
class Vendor:
    run: Run
    package: str
    tolerance: float
    quantized_types: tuple[str, ...] = ()
    in_float16: bool = True


VENDORS = {
    "opencv": Vendor(run_opencv, "cv2", 1e-3, in_float16=False),
    "qnn": Vendor(run_qnn, "onnxruntime_qnn", 0.02, ("uint8", "uint16")),
    "rknn": Vendor(run_rknn, "rknn.api", 0.02, ("int8",)),
}
TARGETS = ["opencv-4.6", "opencv-4.13", "opencv-5.0", "qnn-htp", "rknn-rk3588", "rknn-rk3588@2.3.2"]


@dataclass
class Case:
    label: str
    model: onnx.ModelProto
    inputs: Tensors
    tolerance: float
    number: int = 0
    kind: str = "models"


@dataclass
class Stage:
    model: onnx.ModelProto
    on_device: bool = True


@dataclass
class Outcome:
    fault: str = ""
    layers: int = 0
    log: Path | None = None


def run_stages(worker: Worker, stages: list[Stage], case: Case) -> Outcome:
    """Runs them one after another, and compares the last results with the original's."""
    tensors, layers = dict(case.inputs), 0
    for stage in stages:
        results = evaluate(stage.model, tensors)
        if stage.on_device:
            answer = worker.ask(stage.model, inputs_of(stage.model, tensors))
            if answer.refusal:
                return Outcome(answer.refusal, log=answer.log)
            if [got.size for got in answer.results] != [want.size for want in results.values()]:
                return Outcome("another size")
            pairs = zip(results.items(), answer.results, strict=True)
            results = {name: got.reshape(want.shape).astype(want.dtype) for (name, want), got in pairs}
            layers += len(answer.layers)
        tensors |= results
    expected = evaluate(case.model, case.inputs)
    if case.model.graph.node[-1].op_type == "TopK":
        # Its indices may break ties either way.
        expected.popitem()
    error = worst_error(tensors, expected)
    return Outcome("" if error <= case.tolerance else f"{WRONG}: off by {error:.1%}", layers)


def onnxfit_accepts(*words: str | Path) -> bool:
    done = subprocess.run([ONNXFIT, *words], capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(f"{words[1]}: {done.stderr}")
    return done.returncode == 0


def score_verdicts(cases: Iterable[Case], target: str, worker: Worker) -> None:
    tally: Counter[str] = Counter()
    path = worker.folder / "checked.onnx"
    for case in cases:
        onnx.save(case.model, path)
        fault = run_stages(worker, [Stage(case.model)], case).fault
        agrees = onnxfit_accepts("check", path, "--target", target, "--no-host-fallback") != bool(fault)
        verdict = "agree" if agrees else "too lax" if fault else "too strict"
        tally[verdict] += 1
        if not agrees:
            print(f"{verdict}: {case.label}: {fault or 'accepted'}", flush=True)
    print(", ".join(f"{verdict}: {tally[verdict]}" for verdict in ("agree", "too lax", "too strict")))


def fitted_stages(case: Case, target: str, out: Path) -> list[Stage]:
    """None, unless onnxfit says that the result fits."""
    onnx.save(case.model, original := out.with_suffix(".onnx"))
    if not onnxfit_accepts("fit", original, "--target", target, "--no-verify", "-o", out):
        return []
    stages = json.loads((out / "plan.json").read_text())["stages"]
    return [Stage(onnx.load(out / stage["file"]), stage["place"] == "device") for stage in stages]


def smallest_cause(worker: Worker, stages: list[Stage], case: Case, fault: str) -> onnx.ModelProto | None:
    """None, if no stage shows the fault when its inputs are exact."""

    def fails(part: onnx.ModelProto, tensors: Tensors) -> bool:
        found = run_stages(worker, [Stage(part)], Case("", part, tensors, case.tolerance)).fault
        return found.split(":")[0] == fault.split(":")[0]

    tensors = dict(case.inputs)
    for stage in stages:
        if stage.on_device and fails(stage.model, tensors):
            return reduce(stage.model, tensors, fails)
        tensors |= evaluate(stage.model, tensors)
    return None


def score_fits(cases: Iterable[Case], target: str, worker: Worker, vendor: Vendor, reduces: bool) -> None:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        tally, out = tallies[case.kind], worker.folder / f"fitted-{case.number}"
        tally["graphs"] += 1
        if not (stages := fitted_stages(case, target, out)):
            print(f"not fitted: {case.label}", flush=True)
            continue
        fitted, original = run_stages(worker, stages, case), run_stages(worker, [Stage(case.model)], case)
        beyond_float16 = vendor.in_float16 and float16_error(case.model, case.inputs) > case.tolerance
        verdict = "beyond float16" if beyond_float16 else "refused" if fitted.fault else "right"
        verdict = "wrong" if verdict == "refused" and fitted.fault.startswith(WRONG) else verdict
        tally.update(["fitted", verdict])
        is_whole, was_right = all(stage.on_device for stage in stages), not original.fault and not beyond_float16
        tally["with no host stage"] += is_whole
        tally["right before"] += was_right
        if was_right and not is_whole:
            tally["needless host stage"] += 1
            print(f"split: {case.label} ({out.name})", flush=True)
        if verdict != "right":
            print(f"{verdict}: {case.label} ({out.name}): {fitted.fault} {fitted.log or ''}", flush=True)
        if was_right and (fitted.fault or fitted.layers > original.layers):
            tally["broken" if fitted.fault else "more layers"] += 1
            print(f"worse: {case.label} ({out.name}): {original.layers} layers, then {fitted.fault or fitted.layers}")
        if (
            reduces
            and verdict in ("wrong", "refused")
            and (cause := smallest_cause(worker, stages, case, fitted.fault))
        ):
            onnx.save(cause, out.with_suffix(".cause.onnx"))
    for kind, tally in [*sorted(tallies.items()), ("all", sum(tallies.values(), Counter()))]:
        print(f"{kind}: {', '.join(f'{count} {what}' for what, count in tally.items())}")


def random_cases(seeds: range, vendor: Vendor, large: bool) -> Iterator[Case]:
    for seed in seeds:
        kind, model, inputs = random_graph(seed, vendor.quantized_types, large)
        tolerance = EIGHT_BIT_TOLERANCE if "int8" in kind else vendor.tolerance
        yield Case(f"seed {seed}, {kind}", model, inputs, tolerance, seed, kind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--seeds", type=int, nargs=2, metavar=("FIRST", "END"), help="judge random graphs")
    parser.add_argument("--large", action="store_true", help="with --seeds, tensors of up to 60,000 elements")
    parser.add_argument("--fit", action="store_true", help="fit each model, and run its stages")
    parser.add_argument(
        "--reduce", action="store_true", help="with --fit, cut each failure down to a small *.cause.onnx"
    )
    parser.add_argument("--timeout", type=float, default=600, help="CPU seconds for one answer")
    args = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    vendor = VENDORS[args.target.split("-")[0]]
    importlib.import_module("onnxruntime")
    module = importlib.import_module(vendor.package)
    if vendor.package == "cv2" and not f"opencv-{module.__version__}".startswith(f"{args.target}."):
        parser.error(f"this Python has OpenCV {module.__version__}")
    folder = args.folder.resolve() / args.target
    folder.mkdir(parents=True, exist_ok=True)
    worker = Worker(vendor.run, folder, args.timeout)

    models = [(str(path), onnx.load(path)) for path in args.models] or dict(all_cases()).items()
    given = (Case(label, model, sample(model), vendor.tolerance, n) for n, (label, model) in enumerate(models))
    cases = random_cases(range(*args.seeds), vendor, args.large) if args.seeds else given
    if args.fit:
        score_fits(cases, args.target, worker, vendor, args.reduce)
    else:
        score_verdicts(cases, args.target, worker)


if __name__ == "__main__":
    main()
