"""Pastes the Next line of `onnxfit check` for each model and target, and runs what it writes.

    python tools/follow_advice.py MODEL... [--targets nnapi,qnn-htp] [--no-verify]

The result runs on inputs of ones. A refusal counts as a failure only if `check` forecast a fit.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

ONNXFIT = Path(__file__).resolve().parent.parent / "build" / "bin" / "onnxfit"
TARGETS = "nnapi,qnn-htp,rknn-rk3588,coreml-mlprogram"


class FailedError(Exception):
    pass


def command(words: list[str], folder: str, statuses: tuple[int, ...] = (0,)) -> Any:
    done = subprocess.run([ONNXFIT, *words, "--json"], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in statuses:
        raise FailedError(f"{words[0]} exits {done.returncode}: {' '.join(done.stderr.split())[:400]}")
    return json.loads(done.stdout)


def ones_for(result: Path) -> dict[str, Any]:
    """A size that stayed dynamic is 1 on the first axis, 3 on an image's second, and else 32."""

    def size(shape: list[Any], axis: int) -> int:
        if isinstance(shape[axis], int):
            return int(shape[axis])
        return 1 if axis == 0 else 3 if axis == 1 and len(shape) == 4 else 32

    inputs = json.loads((result / "plan.json").read_text())["inputs"]
    return {i["name"]: np.ones([size(i["shape"], axis) for axis in range(len(i["shape"]))], i["type"]) for i in inputs}


def follow(model: Path, target: str, flags: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        forecast = command(["check", str(model), "--target", target], folder, (0, 1))["reports"][0]
        if not forecast["next"]:
            raise FailedError("check prints no Next line")
        words = shlex.split(forecast["next"])[1:]
        if words[0] != "fit":
            command(words, folder)
            return "does not fit, as forecast"
        report = command([*words, *flags], folder)
        result = Path(folder, report["folder"])
        np.savez(Path(folder, "ones.npz"), **ones_for(result))
        command(["run", str(result), "--input", "ones.npz"], folder)
        places = "".join(stage["place"][0].upper() for stage in report["stages"])
        return f"runs: {places}, {report['verification']['status']}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--targets", default=TARGETS)
    parser.add_argument(
        "--no-verify", action="store_true", help="add this flag to each fit, which saves most of the time"
    )
    options = parser.parse_args()
    failures = 0
    for model in options.models:
        for target in options.targets.split(","):
            try:
                outcome = follow(model.resolve(), target, ["--no-verify"] if options.no_verify else [])
            except FailedError as error:
                outcome = f"FAILS: {error}"
                failures += 1
            print(f"{model.stem:24} {target:18} {outcome}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
