"""Makes a self-contained Linux wheel, and prints its path. Run it with the environment's Python: ./dev package"""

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

import nanobind  # type: ignore[import-untyped]

ROOT = Path(__file__).parent.parent
ENVIRONMENT = Path(sys.prefix)
# Packages whose code is compiled into ours.
COMPILED_IN = {"cli11", "nanobind", "nlohmann_json", "tomlplusplus", "eigen"}


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def compile_for(python: Path, build: Path) -> None:
    """Only the module is compiled again if `build` was last used for another Python."""
    settings = {
        "CMAKE_PREFIX_PATH": ENVIRONMENT,
        "CMAKE_BUILD_RPATH": ENVIRONMENT / "lib",
        "CMAKE_CXX_COMPILER": ENVIRONMENT / "bin" / "clang++",
        "CMAKE_CXX_COMPILER_LAUNCHER": ENVIRONMENT / "bin" / "ccache",
        "CMAKE_LINKER_TYPE": "LLD",
        "ONNXFIT_FETCH": "ON",
        "ONNXFIT_PYTHON": "ON",
        "Python_EXECUTABLE": python,
        "nanobind_DIR": nanobind.cmake_dir(),
    }
    defines = [f"-D{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", ROOT, "-B", build, "-GNinja", "-U*Python*", "-UNB_*", *defines)
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", str(os.cpu_count()))
    subprocess.run(
        ["ninja", "-C", build, "-j", jobs, "onnxfit_command", "onnxfit_python"], check=True, stdout=sys.stderr
    )


def pack(tree: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    printed = run(sys.executable, "-m", "wheel", "pack", tree, "--dest-dir", folder)
    return folder / str(re.findall(r"[^/ ]+\.whl", printed)[-1])


def unpack(folder: Path) -> Path:
    """The only wheel in a folder."""
    run(sys.executable, "-m", "wheel", "unpack", next(folder.glob("*.whl")), "--dest", folder / "tree")
    return next((folder / "tree").iterdir())


def unpack_metadata(scratch: Path) -> Path:
    """The tree of a wheel that has only what pyproject.toml says."""
    settings = {"wheel.cmake": "false", "wheel.py-api": "py3"}
    script = f"import sys, scikit_build_core.build as backend; backend.build_wheel(sys.argv[1], {settings})"
    subprocess.run([sys.executable, "-I", "-c", script, scratch], check=True, cwd=ROOT, stdout=subprocess.DEVNULL)
    return unpack(scratch)


def set_search_paths(package: Path) -> None:
    """Those of the build lead into the environment."""
    folder = package / "lib"
    # The loader shares libraries by name, and the process may hold another ONNX Runtime.
    run("patchelf", "--set-soname", "libonnxruntime-onnxfit.so.1", folder / "libonnxruntime.so.1")
    for binary in (package / "bin" / "onnxfit", *package.glob("_core*.so"), *folder.glob("*onnxfit*")):
        run("patchelf", "--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}", binary)


def repair(tree: Path, scratch: Path) -> Path:
    """auditwheel copies in the libraries that a system may lack, and finds the oldest system that has the rest."""
    module = re.search(r"cpython-(\d+)", next(tree.glob("onnxfit/_core*.so")).name)
    tag = (f"cp{module[1]}-cp{module[1]}" if module else "cp312-abi3") + f"-linux_{platform.machine()}"
    text = f"Wheel-Version: 1.0\nGenerator: onnxfit\nRoot-Is-Purelib: false\nTag: {tag}\n"
    (next(tree.glob("*.dist-info")) / "WHEEL").write_text(text)
    os.environ["LD_LIBRARY_PATH"] = str(ENVIRONMENT / "lib")
    run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", scratch / "repaired", pack(tree, scratch))
    return unpack(scratch / "repaired")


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
        notices.append(f"{record['name']} {record['version']}: {record['license']}")
    if paths:
        sys.exit(f"No conda package owns {', '.join(sorted(paths))}, so the licence is unknown.")
    # Where cmake/Fetch.cmake leaves them.
    shutil.copytree(build / "licenses", destination, dirs_exist_ok=True)
    notices += ["", "ONNX Runtime's library is that of the PyPI package onnxruntime: MIT"]
    notices += ["report.html holds dagre and its graphlib, from the npm package @dagrejs/dagre: MIT"]
    (destination / "THIRD-PARTY.txt").write_text("\n".join(notices) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("destination", type=Path)
    parser.add_argument("--python", type=Path, help="first build for this Python, rather than take a finished build")
    args = parser.parse_args()
    if sys.platform != "linux":
        sys.exit("Self-contained wheels are made on Linux only. Elsewhere, run `pip install .` in the environment.")
    os.environ["PATH"] = f"{ENVIRONMENT / 'bin'}{os.pathsep}{os.environ['PATH']}"
    if args.python:
        compile_for(args.python, args.build)

    with tempfile.TemporaryDirectory() as scratch:
        tree = unpack_metadata(Path(scratch))
        run("cmake", "--install", args.build, "--component", "python", "--prefix", tree, "--strip")
        set_search_paths(tree / "onnxfit")
        tree = repair(tree, Path(scratch))
        # auditwheel puts a hash into each name.
        libraries = {re.sub(r"-[0-9a-f]{8}\.", ".", file.name) for file in (tree / "onnxfit.libs").iterdir()}
        copy_licences(libraries, args.build, next(tree.glob("*.dist-info")) / "licenses")
        print(pack(tree, args.destination))


if __name__ == "__main__":
    main()
