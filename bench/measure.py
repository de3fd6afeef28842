"""Times whole processes, and prints tables."""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

ONNXFIT = Path(__file__).resolve().parents[1] / "build" / "bin" / "onnxfit"

Command = Sequence[str | Path]


@dataclass
class Cost:
    seconds: float
    megabytes: float


def peak_megabytes(command: Command, statuses: Sequence[int] = (0,)) -> float | None:
    """None if the command fails. GNU time starts it, as a child inherits its parent's peak."""
    with tempfile.NamedTemporaryFile("r") as record:
        done = subprocess.run(["time", "-f", "%M", "-o", record.name, *command], capture_output=True)
        crashed = done.returncode not in statuses or b"Traceback" in done.stderr
        return None if crashed else int(record.read().split()[-1]) / 1024


def seconds_for(command: Command) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def side_by_side(commands: Sequence[Command], repeat: int, statuses: Sequence[int] = (0,)) -> list[Cost | None]:
    """One run for memory and to warm the caches, then the median of runs taken in turn. None for a failure."""
    peaks = [peak_megabytes(command, statuses) for command in commands]
    rounds = [[seconds_for(c) if peak else 0 for c, peak in zip(commands, peaks, strict=True)] for _ in range(repeat)]
    return [Cost(statistics.median(r[i] for r in rounds), peak) if peak else None for i, peak in enumerate(peaks)]


def print_header(title: str, columns: Sequence[str]) -> None:
    print(f"\n{title}\n")
    print_row(columns)
    print("|---" + "|--:" * (len(columns) - 1) + "|")


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
