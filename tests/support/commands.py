"""Commands for --confirm and probe."""

import shlex
import sys

from support import ROOT


def picky(condition):
    """Refuses the nodes that `condition` holds for: see picky_compiler.py."""
    return shlex.join(
        [sys.executable, "-I", "-S", str(ROOT / "tests" / "support" / "picky_compiler.py"), condition, "{}"]
    )


def opencv(python, *placeholders):
    return shlex.join([str(python), "-I", str(ROOT / "examples" / "opencv_command.py"), "{}", *placeholders])


def count_runs(folder):
    log = folder / "runs.log"
    return len(log.read_text().splitlines()) if log.exists() else 0
