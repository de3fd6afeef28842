"""Makes a self-contained Linux wheel from a finished build. Run it inside the environment: ./dev package"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
ENVIRONMENT = Path(sys.prefix)
# Every Linux has these. libgcc_s is among them because a process can have only one unwinder.
SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread|gcc_s)|ld-linux.*)\.so\.\d+")
# Loaded on first use, by this name, from beside libonnxfit.so.
ONNX_RUNTIME = "libonnxruntime.so.1"
# Packages whose code is compiled into ours.
COMPILED_IN = {"cli11", "nanobind", "nlohmann_json", "tomlplusplus", "utfcpp"}
# Where cmake/Report.cmake leaves it.
DAGRE_LICENCE = Path("generated/report/package/LICENSE")


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def unpack_metadata(scratch: Path) -> Path:
    """The tree of a wheel that has only what pyproject.toml says."""
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    run(*pip, "--config-settings=wheel.cmake=false", "--wheel-dir", scratch, ROOT)
    run(sys.executable, "-m", "wheel", "unpack", next(scratch.glob("*.whl")), "--dest", scratch / "tree")
    return next((scratch / "tree").iterdir())


def private_name(library: str) -> str:
    """The loader shares libraries by name, and the process may already hold another version."""
    return library.replace(".so", "-onnxfit.so", 1)


def bundle_libraries(package: Path) -> tuple[list[Path], set[str]]:
    """Copies in what the package's binaries need. Returns all binaries, and the names of the copied ones."""
    folder = package / "lib"
    runtime = Path(shutil.copy(ENVIRONMENT / "lib" / ONNX_RUNTIME, folder))
    run("patchelf", "--set-soname", private_name(ONNX_RUNTIME), runtime)
    binaries = [package / "bin" / "onnxfit", *package.glob("_core*.so"), *sorted(folder.iterdir())]
    own = {binary.name for binary in binaries}
    copied = {ONNX_RUNTIME}
    for binary in binaries:  # grows as libraries are found
        edits = ["--force-rpath", "--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"]
        run("patchelf", *edits, binary)
        edits = []
        for needed in run("patchelf", "--print-needed", binary).split():
            if needed in own or SYSTEM_LIBRARY.fullmatch(needed):
                continue
            edits += ["--replace-needed", needed, private_name(needed)]
            if needed not in copied:
                copied.add(needed)
                binaries.append(Path(shutil.copy(ENVIRONMENT / "lib" / needed, folder / private_name(needed))))
                run("strip", "--strip-unneeded", binaries[-1])
                run("patchelf", "--set-soname", private_name(needed), binaries[-1])
        if edits:
            run("patchelf", *edits, binary)
    return binaries, copied


def copy_licences(libraries: set[str], build: Path, destination: Path) -> None:
    """Those of every package that the wheel holds code from."""
    paths = {f"lib/{name}" for name in libraries}
    notices = ["This wheel holds code from these conda-forge packages, whose recipes name their sources.", ""]
    for file in sorted((ENVIRONMENT / "conda-meta").glob("*.json")):
        record = json.loads(file.read_text())
        if record["name"] not in COMPILED_IN and paths.isdisjoint(record["files"]):
            continue
        paths -= set(record["files"])
        folder = destination / record["name"]
        cached = Path(record.get("extracted_package_dir", "")) / "info" / "licenses"
        installed = [ENVIRONMENT / path for path in record["files"] if path.startswith("share/licenses/")]
        if cached.is_dir():
            shutil.copytree(cached, folder)
        elif installed:
            folder.mkdir(parents=True)
            for text in installed:
                shutil.copy(text, folder)
        else:
            sys.exit(f"The licence of {record['name']} has left the package cache. Create the environment again.")
        # GCC's packages carry only the exception to the GPL.
        if "GPL-3" in record["license"] and (gpl := Path("/usr/share/common-licenses/GPL-3")).exists():
            shutil.copy(gpl, folder)
        notices.append(f"{record['name']} {record['version']}: {record['license']}")
    if paths:
        sys.exit(f"No conda package owns {', '.join(sorted(paths))}, so the licence is unknown.")
    (destination / "dagre").mkdir()
    shutil.copy(build / DAGRE_LICENCE, destination / "dagre")
    notices += ["", "report.html holds dagre and its graphlib, from the npm package @dagrejs/dagre: MIT"]
    (destination / "THIRD-PARTY.txt").write_text("\n".join(notices) + "\n")


def wheel_tag(binaries: list[Path]) -> str:
    """For this Python, and the oldest glibc that has all the symbols needed."""
    glibc = max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", run("readelf", "--version-info", *binaries)))
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    return f"{python}-{python}-manylinux_2_{glibc}_{platform.machine()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("destination", type=Path)
    args = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("Self-contained wheels are made on Linux only. Elsewhere, run `pip install .` in the environment.")
    os.environ["PATH"] = f"{ENVIRONMENT / 'bin'}{os.pathsep}{os.environ['PATH']}"

    with tempfile.TemporaryDirectory() as scratch:
        tree = unpack_metadata(Path(scratch))
        run("cmake", "--install", args.build, "--component", "python", "--prefix", tree, "--strip")
        binaries, libraries = bundle_libraries(tree / "onnxfit")
        info = next(tree.glob("*.dist-info"))
        copy_licences(libraries, args.build, info / "licenses")
        tag = wheel_tag(binaries)
        (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: onnxfit\nRoot-Is-Purelib: false\nTag: {tag}\n")
        args.destination.mkdir(parents=True, exist_ok=True)
        run(sys.executable, "-m", "wheel", "pack", tree, "--dest-dir", args.destination)
        print(args.destination / f"{tree.name}-{tag}.whl")


if __name__ == "__main__":
    main()
