"""Times `onnxfit fit --target finn` beside FINN's own flow.

usage: python bench/finn.py FOLDER_OR_MODEL... [--repeat N]

Run it with a Python that can import FINN (its dev branch) to get FINN's columns. onnxfit is timed as a
whole command, verification included. FINN is timed from loading the model to partitioning it, without its imports.
"""

import argparse
import contextlib
import importlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
WHOLE_FLOW = ["qonnx_to_finn", "tidy_up", "streamline", "convert_to_hw", "create_dataflow_partition"]


class Finn:
    def __init__(self, scratch: Path) -> None:
        # This file would hide the package.
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != HERE]
        for variable in ("FINN_ROOT", "FINN_BUILD_DIR"):
            os.environ.setdefault(variable, str(scratch))
        self.steps = importlib.import_module("finn.builder.build_dataflow_steps")
        settings = importlib.import_module("finn.builder.build_dataflow_config").DataflowBuildConfig
        self.config = settings(output_dir=str(scratch), synth_clk_period_ns=10, generate_outputs=[], board="Pynq-Z1")
        (scratch / "intermediate_models").mkdir()

    def run(self, model: Any, steps: list[str]) -> Any:
        with contextlib.redirect_stdout(io.StringIO()):
            for step in steps:
                model = getattr(self.steps, f"step_{step}")(model, self.config)
        return model

    def own_flow(self, path: Path) -> str:
        try:
            self.run(self.steps.ModelWrapper(str(path)), WHOLE_FLOW)
        except Exception as error:
            return "cycle" if "cycle-free" in str(error) else type(error).__name__
        return "one partition"


def timed(work: Callable[..., Any], argument: Any, repeat: int) -> tuple[float, Any]:
    seconds = []
    for _ in range(repeat):
        start = time.perf_counter()
        outcome = work(argument)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--onnxfit", type=Path, default=HERE.parent / "build" / "bin" / "onnxfit")
    options = parser.parse_args()
    models = [model for path in options.models for model in (sorted(path.glob("*.onnx")) if path.is_dir() else [path])]
    warnings.simplefilter("ignore")

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        try:
            finn = Finn(scratch)
        except ImportError as error:
            finn = None
            print(f"FINN is not timed, as it cannot be imported: {error}\n")
        print("| Model | onnxfit | FINN | Ratio | FINN by itself |\n|---|---|---|---|---|")
        for model in models:
            command = [options.onnxfit, "fit", model, "--target", "finn", "-o", scratch / "out"]
            ours, _ = timed(subprocess.check_output, command, options.repeat)
            cells = ["-"] * 3
            if finn:
                theirs, outcome = timed(finn.own_flow, model, options.repeat)
                cells = [f"{theirs:.1f} s", f"{theirs / ours:.0f}", outcome]
            print(f"| {model.stem} | {ours:.2f} s | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
