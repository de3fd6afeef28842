"""Times check, fit and cut beside the tools that people use for those jobs, as whole processes."""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx
from corpus import Entry, read_corpus
from measure import ONNXFIT, Command, Cost, print_header, print_row, side_by_side

EXTRACT = "import sys, onnx.utils as u; u.extract_model(*sys.argv[1:3], *(names.split(',') for names in sys.argv[3:]))"


@dataclass
class Job:
    title: str
    commands: Callable[[Entry, Path], dict[str, Command]]
    # Pairs of onnxfit's column and a peer's.
    comparisons: list[tuple[str, str]]
    statuses: tuple[int, ...] = (0,)


def check_commands(entry: Entry, _scratch: Path) -> dict[str, Command]:
    return {
        "check": [ONNXFIT, "check", entry.path, "--target", "nnapi,coreml-nn,coreml-mlprogram"],
        "checker": [sys.executable, "-m", "onnxruntime.tools.check_onnx_model_mobile_usability", entry.path],
    }


def fit_commands(entry: Entry, scratch: Path) -> dict[str, Command]:
    fit: Command = [ONNXFIT, "fit", entry.path, "--target", "nnapi", *entry.pins(), "-o", scratch / "out"]
    shapes = entry.shape_words(":")

    def peer(program: str, shape_flag: str) -> Command:
        return [program, entry.path, scratch / "peer.onnx", *([shape_flag, *shapes] if shapes else [])]

    return {
        "fit --no-verify": [*fit, "--no-verify"],
        "fit": fit,
        "onnxslim": peer("onnxslim", "--input-shapes"),
        "onnxsim": peer("onnxsim", "--overwrite-input-shape"),
    }


def middle_tensors(graph: onnx.GraphProto, inputs: list[str]) -> list[str]:
    """The computed tensors that cross from the first half of the nodes to the second."""
    live = set(inputs)
    nodes = []
    for node in graph.node:
        if live.intersection(reads(node)):
            live.update(node.output)
            nodes.append(node)
    half = (len(nodes) + 1) // 2
    wanted = {name for node in nodes[half:] for name in reads(node)} | {output.name for output in graph.output}
    return [name for node in nodes[:half] for name in node.output if name and name in wanted]


def reads(node: onnx.NodeProto) -> list[str]:
    inner = [inner for attribute in node.attribute for inner in attribute.g.node]
    return [*node.input, *(name for body_node in inner for name in reads(body_node))]


def cut_commands(entry: Entry, scratch: Path) -> dict[str, Command]:
    graph = onnx.load(entry.path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value.name for value in graph.input if value.name not in weights]
    ends = middle_tensors(graph, inputs)
    return {
        "cut --no-verify": [ONNXFIT, "cut", entry.path, "--end-nodes", *ends, "--no-verify", "-o", scratch / "out"],
        "extract_model": [
            sys.executable,
            "-c",
            EXTRACT,
            entry.path,
            scratch / "peer.onnx",
            *map(",".join, (inputs, ends)),
        ],
    }


JOBS = {
    "check": Job("check for three mobile targets", check_commands, [("check", "checker")], statuses=(0, 1)),
    "fit": Job(
        "fit for nnapi",
        fit_commands,
        [("fit --no-verify", "onnxslim"), ("fit --no-verify", "onnxsim"), ("fit", "onnxslim")],
    ),
    "cut": Job("cut in the middle", cut_commands, [("cut --no-verify", "extract_model")]),
}


def print_comparison(rows: list[dict[str, Cost | None]], ours: str, theirs: str) -> None:
    pairs = [(a, b) for row in rows if (a := row[ours]) and (b := row[theirs])]
    if not pairs:
        return
    speed = statistics.geometric_mean(b.seconds / a.seconds for a, b in pairs)
    memory = statistics.geometric_mean(a.megabytes / b.megabytes for a, b in pairs)
    print(f"- `{ours}` is {speed:.1f} times as fast as {theirs}, in {memory:.0%} of its memory ({len(pairs)} models).")


def run(job: Job, corpus: list[Entry], repeat: int) -> None:
    rows: list[dict[str, Cost | None]] = []
    for entry in corpus:
        with tempfile.TemporaryDirectory() as scratch:
            commands = job.commands(entry, Path(scratch))
            costs = side_by_side(list(commands.values()), repeat, job.statuses)
        if not rows:
            print_header(job.title, ["Model", *commands])
        rows.append(dict(zip(commands, costs, strict=True)))
        cells = [f"{1000 * cost.seconds:.0f} ms, {cost.megabytes:.0f} MB" if cost else "failed" for cost in costs]
        print_row([entry.path.stem, *cells])
    print()
    for ours, theirs in job.comparisons:
        print_comparison(rows, ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--repeat", type=int, default=5)
    options = parser.parse_args()
    for name in options.jobs:
        run(JOBS[name], read_corpus(options.folder), options.repeat)


if __name__ == "__main__":
    main()
