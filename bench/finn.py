"""Times `onnxfit fit --target finn` beside FINN's own flow, and has FINN partition both results.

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

import numpy as np

HERE = Path(__file__).resolve().parent
WHOLE_FLOW = ["qonnx_to_finn", "tidy_up", "streamline", "convert_to_hw", "create_dataflow_partition"]


class Finn:
    def __init__(self, scratch: Path) -> None:
        # This file would hide the package.
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != HERE]
        for variable in ("FINN_ROOT", "FINN_BUILD_DIR"):
            os.environ.setdefault(variable, str(scratch))
        self.steps = importlib.import_module("finn.builder.build_dataflow_steps")
        self.execute = importlib.import_module("finn.core.onnx_exec").execute_onnx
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

    def judge(self, fitted: Path) -> str:
        """Whether FINN partitions onnxfit's result, and how far its hardware layers are from that on seeded data."""
        model = self.steps.ModelWrapper(str(fitted))
        shape = model.get_tensor_shape(model.graph.input[0].name)
        data = np.random.default_rng(0).standard_normal(shape).astype(np.float32)

        def results(of: Any) -> Any:
            return self.execute(of, {of.graph.input[0].name: data})[of.graph.output[0].name]

        try:
            expected = results(model)
            model = self.run(model, ["tidy_up"]).transform(self.steps.ConvertBipolarMatMulToXnorPopcount())
            layers = self.run(model, ["convert_to_hw"])
            self.run(layers, ["create_dataflow_partition"])
            return f"one partition, error {np.abs(results(layers) - expected).max():.0e}"
        except Exception as error:
            return f"{type(error).__name__}: {str(error)[:60]}"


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
        print(
            "| Model | onnxfit | FINN | Ratio | FINN by itself | FINN on onnxfit's result |\n|---|---|---|---|---|---|"
        )
        for model in models:
            command = [options.onnxfit, "fit", model, "--target", "finn", "-o", scratch / "out"]
            ours, _ = timed(subprocess.check_output, command, options.repeat)
            cells = ["-"] * 4
            if finn:
                theirs, outcome = timed(finn.own_flow, model, options.repeat)
                cells = [f"{theirs:.1f} s", f"{theirs / ours:.0f}", outcome, finn.judge(scratch / "out" / "model.onnx")]
            print(f"| {model.stem} | {ours:.2f} s | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
