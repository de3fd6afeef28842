"""Measures how well a profile predicts a command's answers on ONNX's own single-node tests.

    python tools/probe_agreement.py mine.toml 'python3 examples/opencv_command.py {}'

The prediction is the exit status of `onnxfit check`. A command with {outputs} accepts a test
only if its results are right too.
"""

import argparse
import shlex
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

ONNXFIT = Path(__file__).parents[1] / "build" / "bin" / "onnxfit"
TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"


def read_arrays(test: Path, kind: str, values: Any) -> dict[str, np.ndarray]:
    """An input that NumPy has no type for is left out, as onnxfit leaves it. Such an output is widened."""
    arrays = {}
    for index, value in enumerate(values):
        if value.type.HasField("tensor_type"):
            array = numpy_helper.to_array(onnx.load_tensor(test / "test_data_set_0" / f"{kind}_{index}.pb"))
            if array.dtype.isbuiltin == 1:
                arrays[value.name] = array.astype(str) if array.dtype == object else array
            elif kind == "output":
                arrays[value.name] = array.astype(np.float32)
    return arrays


def same_numbers(expected: np.ndarray, actual: np.ndarray | None) -> bool:
    if actual is None or actual.size != expected.size:
        return False
    if "U" in (expected.dtype.kind, actual.dtype.kind):
        return bool(np.array_equal(expected.ravel(), actual.ravel()))
    tolerance = 1e-2 if expected.dtype == np.float16 else 1e-3
    return bool(np.allclose(actual.ravel(), expected.ravel(), rtol=tolerance, atol=tolerance / 10, equal_nan=True))


def accepts(command: str, test: Path) -> bool:
    graph = onnx.load(test / "model.onnx").graph
    with tempfile.TemporaryDirectory() as scratch:
        files = {"{}": test / "model.onnx", "{inputs}": Path(scratch, "in.npz"), "{outputs}": Path(scratch, "out.npz")}
        np.savez(files["{inputs}"], allow_pickle=False, **read_arrays(test, "input", graph.input))
        words = [str(files.get(word, word)) for word in shlex.split(command)]
        try:
            subprocess.run(words, capture_output=True, timeout=60, check=True)
            if "{outputs}" not in command:
                return True
            actual = dict(np.load(files["{outputs}"]))
        except (subprocess.SubprocessError, ValueError):  # The second is for a result that is no array.
            return False
    expected = read_arrays(test, "output", graph.output)
    return all(same_numbers(array, actual.get(name)) for name, array in expected.items())


def predicts(profile: str, test: Path) -> bool:
    check = [str(ONNXFIT), "check", str(test / "model.onnx"), "--target", profile, "--quiet"]
    return subprocess.run(check, capture_output=True, check=False).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("profile")
    parser.add_argument("command")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    subprocess.run([str(ONNXFIT), "targets", arguments.profile, "--quiet"], check=True)

    tests = [test for test in sorted(TESTS.iterdir()) if len(onnx.load(test / "model.onnx").graph.node) == 1]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        answers = list(pool.map(lambda test: accepts(arguments.command, test), tests))
        predictions = list(pool.map(lambda test: predicts(arguments.profile, test), tests))
    rows = list(zip(tests, answers, predictions, strict=True))
    too_kind = [test.name for test, answer, prediction in rows if prediction and not answer]
    too_strict = [test.name for test, answer, prediction in rows if answer and not prediction]
    print(f"Allowed, but refused ({len(too_kind)}):", *too_kind)
    print(f"Illegal, but accepted ({len(too_strict)}):", *too_strict)
    right = len(tests) - len(too_kind) - len(too_strict)
    print(f"The command accepts {sum(answers)} of {len(tests)} tests.")
    print(f"The profile predicts {right} ({right / len(tests):.1%}).")


if __name__ == "__main__":
    main()
