"""Does onnxfit's main job with an installed build, in a folder whose name has spaces and non-Latin letters."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime  # type: ignore[import-untyped]

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "segmenter.onnx"
CPUINFO = (
    "processor\t: {}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\n"
    "CPU variant\t: 0x0\nCPU part\t: 0xd08\nCPU revision\t: 3\n\n"
)
OLD_MODEL = '<ir_version: 3, opset_import: ["" : 6]> g (float[2] x) => (float[2] y) { y = Relu(x) }'


def qemu_command(root: Path) -> list[str]:
    """qemu-user shows the host's /proc/cpuinfo, on which ONNX Runtime crashes. This root describes a Cortex-A72."""
    (root / "proc").mkdir(parents=True)
    (root / "proc" / "cpuinfo").write_text("".join(map(CPUINFO.format, range(os.cpu_count() or 1))))
    (root / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    return ["qemu-aarch64", "-cpu", "cortex-a72", "-L", str(root)]


def start_through_qemu(program: Path, qemu: list[str]) -> None:
    """The kernel cannot start another processor's program by itself, unless root has set up binfmt_misc."""
    real = program.rename(program.with_suffix(".aarch64"))
    program.write_text(f'#!/bin/sh\nexec {shlex.join([*qemu, str(real)])} "$@"\n')
    program.chmod(0o755)


def check(launcher: list[str], program: Path, folder: Path) -> None:
    def onnxfit(*words: str, status: int = 0) -> str:
        done = subprocess.run([*launcher, program, *words], cwd=folder, capture_output=True, encoding="utf-8")
        assert done.returncode == status, f"{words} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr

    model, result = "модель 1.onnx", "結果 folder"
    shutil.copy(EXAMPLE, folder / model)
    # The second replaces the first.
    for target in ("qnn-htp", "nnapi"):
        onnxfit("fit", model, "--target", target, "-o", result)
    plan = json.loads((folder / result / "plan.json").read_text(encoding="utf-8"))
    assert plan["target"] == "nnapi", plan["target"]
    print(f"fit: {plan['verification']}")

    image = np.random.default_rng(0).random((1, 3, 64, 64), np.float32)
    np.save(folder / "εικόνα.npy", image)
    onnxfit("run", result, "--input", "image=εικόνα.npy", "-o", "خرج.npz")
    expected = onnxruntime.InferenceSession(EXAMPLE).run(["mask"], {"image": image})[0]
    with np.load(folder / "خرج.npz") as outputs:
        np.testing.assert_allclose(outputs["mask"], expected, atol=1e-5)
        print(f"run: within {np.abs(outputs['mask'] - expected).max():.1e} of the original on this machine")

    # libonnx converts it, and onnxfit itself stands in for a compiler.
    onnx.save(onnx.parser.parse_model(OLD_MODEL), folder / "old.onnx")
    compiler = shlex.join([program.relative_to(folder).as_posix(), "check", "{}", "--target", "nnapi"])
    onnxfit("fit", "old.onnx", "--target", "nnapi", "--confirm", compiler, "-o", "old")
    assert "нет.onnx" in onnxfit("check", "нет.onnx", status=2)
    assert not list(folder.glob(".onnxfit-*"))
    print("libonnx, --confirm and a missing file: as expected")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where `cmake --install` put it")
    parser.add_argument("--emulate", choices=["aarch64", "windows"])
    args = parser.parse_args()
    wine_prefix = args.prefix.resolve().with_name("wine")
    os.environ.update(WINEPREFIX=str(wine_prefix), WINEDEBUG="-all", LC_ALL="C.UTF-8", ORT_DISABLE_TELEMETRY="1")
    with tempfile.TemporaryDirectory(prefix="проба 试验 ") as scratch:
        prefix = shutil.copytree(args.prefix, Path(scratch, "onnx fit"))
        program = next(path for path in (prefix / "bin").iterdir() if path.stem == "onnxfit")
        if args.emulate == "aarch64":
            qemu = qemu_command(Path(scratch, "root"))
            start_through_qemu(program, qemu)
            start_through_qemu(prefix / "lib" / "onnxfit-worker", qemu)
        check(["wine"] if args.emulate == "windows" else [], program, Path(scratch))


if __name__ == "__main__":
    main()
