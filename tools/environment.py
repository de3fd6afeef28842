"""Creates a conda-forge environment from its YAML file, with no conda: environment.py PREFIX FILE"""

import asyncio
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler
import yaml

# In environment.yml, what follows this line is not needed to build.
DEVELOPMENT = "# For development only"
LINUX_ONLY = "# [linux]"


def read(text: str) -> tuple[list[str], list[str]]:
    """The conda packages and pip's."""
    lines = [line for line in text.splitlines() if sys.platform == "linux" or LINUX_ONLY not in line]
    entries = yaml.safe_load("\n".join(lines))["dependencies"]
    from_pip = [name for entry in entries if isinstance(entry, dict) for name in entry["pip"]]
    return [entry for entry in entries if isinstance(entry, str)], from_pip


async def install(prefix: Path, packages: Sequence[str]) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def create(prefix: Path, text: str) -> None:
    """Does nothing if `prefix` was made from this text already."""
    stamp = prefix / "created-from.yml"
    if stamp.exists() and stamp.read_text() == text:
        return
    print(f"Creating the environment in {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    packages, from_pip = read(text)
    asyncio.run(install(prefix, packages))
    if from_pip:
        subprocess.run([prefix / "bin" / "python", "-I", "-m", "pip", "install", "--quiet", *from_pip], check=True)
    stamp.write_text(text)


if __name__ == "__main__":
    create(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).read_text())
