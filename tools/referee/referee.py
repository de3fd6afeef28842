"""Compares a profile's verdicts with those of the vendor's own software.

Run it with the Python of an environment that has onnx, onnxruntime and one of onnxruntime-qnn, rknn-toolkit2 or OpenCV.
It judges the given models, or random graphs, or else the models of cases.py. The vendor's answers are kept in FOLDER.
"""

import argparse
import hashlib
import importlib
import json
import multiprocessing
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx
from cases import Case, all_cases
from vendors import ACCEPTED, ask_opencv, ask_qnn, ask_rknn

ROOT = Path(__file__).parents[2]
Ask = Callable[[Path, Path], str]
REFEREES = {
    "opencv-4.6": (ask_opencv, "cv2"),
    "opencv-4.13": (ask_opencv, "cv2"),
    "opencv-5.0": (ask_opencv, "cv2"),
    "qnn-htp": (ask_qnn, "onnxruntime_qnn"),
    "rknn-rk3588": (ask_rknn, "rknn.api"),
    "rknn-rk3588@2.3.2": (ask_rknn, "rknn.api"),
}


def random_cases(seeds: range) -> Iterator[Case]:
    """The tests' graphs of six steps. Nodes get names, since QNN fuses some only if they have them."""
    sys.path.append(str(ROOT / "tests"))
    graphs, fusable = (importlib.import_module(name) for name in ("random_graphs", "fusable_graphs"))
    for seed in seeds:
        model = graphs.random_model(seed, 6, fusable.FUSABLE_STEPS)
        for index, node in enumerate(model.graph.node):
            node.name = f"{node.op_type}_{index}"
        yield f"seed {seed}", model


def record_answer(ask: Ask, path: Path, answer: Path) -> None:
    log = answer.with_suffix(".log")
    os.chdir(answer.parent)
    with log.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
        try:
            answer.write_text(ask(path, log))
        except Exception as error:
            answer.write_text(f"refused: {' '.join(str(error).split())[-150:]}")


def vendor_answer(ask: Ask, path: Path, folder: Path, seconds: float) -> str:
    """Asks in a process of its own, since compilers crash and hang."""
    answer = folder / f"{hashlib.sha256(path.read_bytes()).hexdigest()[:16]}.txt"
    if not answer.exists():
        process: Any = multiprocessing.get_context("fork").Process(target=record_answer, args=(ask, path, answer))
        process.start()
        process.join(timeout=seconds)
        process.kill()
        if not answer.exists():
            answer.write_text("crashed or hung")
    return answer.read_text()


def onnxfit_accepts(*words: str | Path) -> bool:
    done = subprocess.run([ROOT / "build" / "bin" / "onnxfit", *words], capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(f"{words[1]}: {done.stderr}")
    return done.returncode == 0


def score_verdicts(models: dict[str, Path], target: str, answer_for: Callable[[Path], str]) -> None:
    lax = strict = 0
    for label, path in models.items():
        answer = answer_for(path)
        if onnxfit_accepts("check", path, "--target", target, "--no-host-fallback") != (answer == ACCEPTED):
            lax += answer != ACCEPTED
            strict += answer == ACCEPTED
            print(f"too {'strict' if answer == ACCEPTED else 'lax'}: {label}: {answer}", flush=True)
    print(
        f"{len(models) - lax - strict} of {len(models)} agree; the profile is too lax on {lax}, too strict on {strict}"
    )


def score_fits(models: dict[str, Path], target: str, answer_for: Callable[[Path], str], folder: Path) -> None:
    fitted = right = whole = 0
    for index, (label, path) in enumerate(models.items()):
        out = folder / f"fitted-{index}"
        if not onnxfit_accepts("fit", path, "--target", target, "--no-verify", "-o", out):
            print(f"not fitted: {label}", flush=True)
            continue
        stages = json.loads((out / "plan.json").read_text())["stages"]
        faults = {answer_for(out / stage["file"]) for stage in stages if stage["place"] == "device"} - {ACCEPTED}
        fitted += 1
        right += not faults
        whole += len(stages) == 1
        if faults:
            print(f"wrong: {label} ({out.name}): {'; '.join(sorted(faults))}", flush=True)
    print(f"{fitted} of {len(models)} were fitted, {whole} with no host stage; the vendor runs {right} of them rightly")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=REFEREES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--seeds", type=int, nargs=2, metavar=("FIRST", "END"), help="judge random graphs")
    parser.add_argument("--fit", action="store_true", help="fit each model, and ask about its device stages")
    parser.add_argument("--timeout", type=float, default=600, help="seconds for one answer")
    args = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    ask, package = REFEREES[args.target]
    importlib.import_module("onnxruntime")
    module = importlib.import_module(package)
    if package == "cv2" and not f"opencv-{module.__version__}".startswith(f"{args.target}."):
        parser.error(f"this Python has OpenCV {module.__version__}")
    folder = args.folder.resolve()
    folder.mkdir(exist_ok=True)

    models = {str(path): path.resolve() for path in args.models}
    cases = random_cases(range(*args.seeds)) if args.seeds else all_cases()
    for index, (label, model) in enumerate([] if models else cases):
        models[label] = folder / f"{index}.onnx"
        onnx.save(model, models[label])

    def answer_for(path: Path) -> str:
        return vendor_answer(ask, path, folder, args.timeout)

    if args.fit:
        score_fits(models, args.target, answer_for, folder)
    else:
        score_verdicts(models, args.target, answer_for)


if __name__ == "__main__":
    main()
