"""Fits models, builds each with the command that `fit` prints, and runs FINN's hardware layers in Python.

usage: python bench/finn_builds.py FOLDER_OR_MODEL... [--target finn@VERSION] [--samples N] [--codegen]

Run it with a Python that can import one version of FINN. It needs no Vivado. Modules that FINN imports and these steps
do not use get stand-ins if they are missing, and so does finn-plus's interface to Vivado's simulator. Its start-up,
which looks for Vivado and downloads dependencies, is replaced by one that only keeps its settings.

A NAME.io.npz beside a model supplies the inputs, as an array "in:INPUT" with a leading axis of samples.
"""

import argparse
import contextlib
import importlib
import io
import json
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
import warnings
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np

HERE = Path(__file__).resolve().parent
UNUSED_PACKAGES = ("torch", "torchvision", "brevitas", "brevitas_examples", "pyverilator")
HARDWARE = "finn.custom_op.fpgadataflow"


class StandIns(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in UNUSED_PACKAGES else None

    def create_module(self, spec: ModuleSpec) -> Any:
        return MagicMock(__spec__=spec, __path__=[], Module=object, Tensor=type("Tensor", (), {}))

    def exec_module(self, module: Any) -> None:
        pass


def prepare_finn(scratch: Path) -> None:
    # finn.py in this folder would hide the package.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != HERE]
    sys.meta_path.append(StandIns())
    package = Path(next(iter(importlib.import_module("finn").__path__)))
    os.environ.setdefault("FINN_ROOT", str(package.parent.parent))
    # qonnx checks each element in a Python loop. `faults_of_datatypes` does the same at once.
    os.environ.update(FINN_BUILD_DIR=str(scratch), SANITIZE_QUANT_TENSORS="0", NUM_DEFAULT_WORKERS="1")
    if find_spec("finn.interface"):
        os.environ["FINN_RTLLIB"] = str(package / "finn-rtllib")
        # It records this folder's name with each build.
        os.environ.setdefault("XILINX_VIVADO", str(scratch / "no-vivado"))
        sys.modules["finn.xsi"] = vars(sys.modules["finn"])["xsi"] = MagicMock()
        settings = importlib.import_module("finn.util.settings")
        command = importlib.import_module("finn.interface.run_finn")
        vars(command)["prepare_finn"] = lambda given, *_: setattr(settings, "_SETTINGS", given)


def run_command(command: str) -> None:
    """In this process, which imports FINN only once."""
    program, *arguments = shlex.split(command)
    with contextlib.suppress(SystemExit):
        if program == "python":
            sys.path.insert(0, str(Path(arguments[0]).parent))
            runpy.run_path(arguments[0], run_name="__main__")
        else:
            importlib.import_module("finn.interface.run_finn").build(arguments[1:])


def load(path: Path) -> Any:
    return importlib.import_module("qonnx.core.modelwrapper").ModelWrapper(str(path))


def layer_of(node: Any) -> Any:
    return importlib.import_module("qonnx.custom_op.registry").getCustomOp(node)


def execute(model: Any, inputs: list[Any]) -> dict[str, Any]:
    feeds = dict(zip([value.name for value in model.graph.input], inputs, strict=True))
    return dict(importlib.import_module("finn.core.onnx_exec").execute_onnx(model, feeds, True))


def fitted_tensors(model: Path, folder: Path, plan: dict[str, Any], sample: int) -> dict[str, Any]:
    """All tensors of the fitted model, as qonnx computes them."""
    whole = load(folder / plan["model"])
    given = np.load(model.with_suffix(".io.npz")) if model.with_suffix(".io.npz").exists() else {}
    inputs = []
    for value in whole.graph.input:
        seeded = np.random.default_rng(sample).standard_normal(whole.get_tensor_shape(value.name), np.float32)
        inputs.append(given[f"in:{value.name}"][sample] if given else seeded)
    return execute(whole, inputs)


def faults_of_datatypes(hardware: Any, tensors: dict[str, Any]) -> list[str]:
    """Python computes in floats, so it does not notice what hardware would: overflow, or two widths for one stream."""
    faults = []
    for node in hardware.graph.node:
        layer = layer_of(node)
        for slot, name in enumerate(node.input):
            streams = hardware.get_initializer(name) is None
            if streams and layer.get_input_datatype(slot) != hardware.get_tensor_datatype(name):
                faults.append(f"{node.name} misreads {name}")
        for slot, name in enumerate(node.output):
            datatype = layer.get_output_datatype(slot)
            if datatype != hardware.get_tensor_datatype(name):
                faults.append(f"{node.name} miswrites {name}")
            if tensors[name].min() < datatype.min() or tensors[name].max() > datatype.max():
                faults.append(f"{node.name} overflows {datatype}")
    return faults


def judge(model: Path, folder: Path, options: argparse.Namespace) -> str:
    command = [options.onnxfit, "fit", model, "--target", options.target, "-o", folder, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        return f"onnxfit exits with {done.returncode}"
    (stage,) = [stage for stage in json.loads(done.stdout)["stages"] if stage["place"] == "device"]
    run_command(stage["compile_command"])
    output = folder / "finn" / "output"
    if not (output / "report" / "estimate_network_performance.json").exists():
        return "FINN stops"
    parent = load(output / "intermediate_models" / "dataflow_parent.onnx")
    if len(parent.graph.node) != 1:
        return "not one partition"
    hardware = load(output / "intermediate_models" / "step_generate_estimate_reports.onnx")
    if options.codegen:
        prepare = importlib.import_module("finn.transformation.fpgadataflow.prepare_ip").PrepareIP
        hardware.transform(prepare("xczu7ev-ffvc1156-2-e", 10))
    # Only the layers' base classes run in Python.
    for node in hardware.graph.node:
        node.op_type, node.domain = node.op_type.removesuffix("_hls").removesuffix("_rtl"), HARDWARE

    device, (partition,) = load(folder / stage["file"]), parent.graph.node
    names = {
        theirs.name: ours.name
        for side in ("input", "output")
        for theirs, ours in zip(getattr(parent.graph, side), getattr(device.graph, side), strict=True)
    }
    plan = json.loads((folder / "plan.json").read_text())
    for sample in range(options.samples):
        expected = fitted_tensors(model, folder, plan, sample)
        actual = execute(hardware, [expected[names[name]] for name in partition.input])
        for name, result in zip(partition.output, hardware.graph.output, strict=True):
            if not np.array_equal(actual[result.name], expected[names[name]]):
                return f"WRONG by {np.abs(actual[result.name] - expected[names[name]]).max()}"
        if faults := faults_of_datatypes(hardware, actual):
            return ", ".join(faults)
    return f"exact, {len(hardware.graph.node)} layers"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--target", default="finn")
    parser.add_argument("--samples", type=int, default=4)
    parser.add_argument("--codegen", action="store_true", help="also have FINN write each layer's HLS or RTL")
    parser.add_argument("--onnxfit", type=Path, default=HERE.parent / "build" / "bin" / "onnxfit")
    options = parser.parse_args()
    options.onnxfit = options.onnxfit.resolve()
    models = [model for path in options.models for model in (sorted(path.glob("*.onnx")) if path.is_dir() else [path])]
    warnings.simplefilter("ignore")

    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        prepare_finn(Path(scratch))
        for index, model in enumerate([model.resolve() for model in models]):
            log = io.StringIO()
            with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
                try:
                    outcome = judge(model, Path(scratch, str(index)), options)
                except Exception as error:
                    outcome = f"{type(error).__name__}: {error}"
            print(f"{model.stem}: {outcome}", flush=True)
            if outcome == "FINN stops":
                print(log.getvalue()[-1500:])
            failures += not outcome.startswith("exact")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
