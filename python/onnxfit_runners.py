"""Runs a model in a vendor's own software, with the CPU ruled out.

    python -m onnxfit_runners NAME MODEL INPUTS.npz OUTPUTS.npz [KEY=VALUE...]

The exit status is 1 if the software refuses the model, and 3 if it does not start. With NAME alone, this prints the
software's version. The file stands outside the package, and keeps to Python 3.8, so that it runs in an environment
that has the vendor's package and no onnxfit.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib
import importlib.metadata
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

# ONNX Runtime, which both vendors use, reads this as it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class RefusedError(Exception):
    """The software does not run the whole model on its device."""


class UnusableError(Exception):
    """The software does not start, whatever the model."""


def _load(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except Exception as error:
        raise UnusableError(f"{sys.executable} cannot import {module}: {error}") from error


@functools.lru_cache(maxsize=1)
def _qnn_devices() -> list[Any]:
    ort, plugin = _load("onnxruntime"), _load("onnxruntime_qnn")
    ort.disable_telemetry_events()
    ort.register_execution_provider_library(plugin.EP_NAME, plugin.get_library_path())
    devices = [device for device in ort.get_ep_devices() if device.ep_name == plugin.EP_NAME]
    if not devices:
        raise UnusableError("onnxruntime-qnn finds neither a chip nor its emulator")
    return devices


def run_qnn(model: Path, inputs: Mapping[str, Any], options: Mapping[str, str]) -> dict[str, Any]:
    """Compiles with ONNX Runtime's default optimizations. `options` are the provider's."""
    ort, devices = _load("onnxruntime"), _qnn_devices()
    settings = ort.SessionOptions()
    settings.log_severity_level = 3
    settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    settings.add_provider_for_devices(devices, dict(options))
    session = ort.InferenceSession(str(model), settings, enable_fallback=False)
    elsewhere = [part for part in session.get_provider_graph_assignment_info() if part.ep_name != devices[0].ep_name]
    _require_none({node.op_type for part in elsewhere for node in part.get_nodes()})
    results = session.run(None, {value.name: inputs[value.name] for value in session.get_inputs()})
    return {value.name: results[i] for i, value in enumerate(session.get_outputs())}


def run_rknn(model: Path, inputs: Mapping[str, Any], options: Mapping[str, str]) -> dict[str, Any]:
    """Compiles without quantizing, and runs the simulator. `options` go to `RKNN.config`.

    The toolkit leaves files in the current folder.
    """
    graph = _load("onnx").load(str(model), load_external_data=False).graph
    feeds = [inputs[value.name] for value in graph.input if value.name in inputs]
    settings = {key: _literal(value) for key, value in options.items()}
    with tempfile.TemporaryFile() as log:
        with _printing_to(log.fileno()):
            toolkit = _load("rknn.api").RKNN(verbose=True)
            toolkit.config(**settings)
            failed = toolkit.load_onnx(str(model)) or toolkit.build(do_quantization=False) or toolkit.init_runtime()
            results = None if failed else toolkit.inference(feeds, data_format=["nchw"] * len(feeds))
        log.seek(0)
        printed = log.read().decode(errors="replace")
    if results is None:
        raise RefusedError("it does not build")
    # Only the compiler's table tells where a layer runs. Its columns are the number, operator, type and place.
    places = re.findall(r"\]\s+\d+\s+(\w+)\s+\w+\s+([CGN]PU)\s", printed)
    if not places:
        raise RefusedError("the compiler printed no table of layers")
    # Every model has its edges on the CPU, and the views that give them four dimensions.
    _require_none({op for op, place in places if place != "NPU"} - {"InputOperator", "OutputOperator", "Reshape"})
    return {value.name: results[i] for i, value in enumerate(graph.output)}


def _literal(word: str) -> str | int | bool:
    return int(word) if word.isdigit() else {"True": True, "False": False}.get(word, word)


def _require_none(on_cpu: set[str]) -> None:
    if on_cpu:
        raise RefusedError(f"it leaves {', '.join(sorted(on_cpu))} to the CPU")


@contextlib.contextmanager
def _printing_to(descriptor: int) -> Iterator[None]:
    """Redirects what native code prints, too."""

    def point(targets: list[int]) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        ctypes.CDLL(None).fflush(None)
        for stream, target in enumerate(targets, 1):
            os.dup2(target, stream)

    saved = [os.dup(1), os.dup(2)]
    point([descriptor, descriptor])
    try:
        yield
    finally:
        point(saved)
        for copy in saved:
            os.close(copy)


class Runner(NamedTuple):
    package: str
    run: Callable[[Path, Mapping[str, Any], Mapping[str, str]], dict[str, Any]]


RUNNERS = {
    "qnn": Runner("onnxruntime-qnn", run_qnn),
    "rknn": Runner("rknn-toolkit2", run_rknn),
}


def software(name: str) -> str:
    """The installed package and its version. It is not imported, which takes seconds."""
    if name not in RUNNERS:
        raise UnusableError(f"there is no runner {name!r}, only {' and '.join(RUNNERS)}")
    runner = RUNNERS[name]
    try:
        return f"{runner.package} {importlib.metadata.version(runner.package)}"
    except importlib.metadata.PackageNotFoundError:
        command = shlex.join([sys.executable, "-m", "pip", "install", runner.package])
        raise UnusableError(
            f"{runner.package} is not installed. Name a Python that has it with --python, or run:\n  {command}"
        ) from None


def _run_files(name: str, model: Path, source: Path, result: Path, options: Mapping[str, str]) -> None:
    np = _load("numpy")
    inputs = dict(np.load(source))
    with tempfile.TemporaryDirectory(dir=result.parent) as scratch:
        os.chdir(scratch)
        outputs = RUNNERS[name].run(model, inputs, options)
    # By position, since a name such as "file" would be taken for an argument.
    np.savez(result, *outputs.values())


def main(words: list[str]) -> int:
    if len(words) in (0, 2, 3) or not all("=" in word for word in words[4:]):
        print(__doc__, file=sys.stderr)
        return 2
    try:
        installed = software(words[0])
        if len(words) == 1:
            print(installed)
        else:
            model, source, result = (Path(word).absolute() for word in words[1:4])
            _run_files(words[0], model, source, result, dict(word.split("=", 1) for word in words[4:]))
    except UnusableError as error:
        print(error, file=sys.stderr)
        return 3
    except Exception as error:
        # RKNN's messages hold a whole traceback.
        print("error:", (str(error).strip() or repr(error)).splitlines()[-1], file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
