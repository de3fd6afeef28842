"""The order of the layers, and what only platform/ may do."""

import re

from support import ROOT

LAYERS = """base platform ir io ops quant patterns target rewrite rules partition numerics runtime precision
    calibration verify backends confirm report driver""".split()
SYSTEM_HEADER = re.compile(r"#include <(sys/\w+|unistd|fcntl|dlfcn|poll|spawn|windows|io)\.h>")


def sources(*folders):
    return [path for folder in folders for path in sorted((ROOT / folder).rglob("*.[ch]pp"))]


def test_a_folder_includes_only_those_before_it():
    faults = []
    for path in sources("src"):
        layer = path.relative_to(ROOT / "src").parts[0]
        allowed = {"onnxfit", *LAYERS[: LAYERS.index(layer) + 1]}
        included = set(re.findall(r'#include "(\w+)/', path.read_text()))
        faults += [f"{path.relative_to(ROOT)} includes {folder}/" for folder in included - allowed]
    assert not faults


def test_the_runtime_includes_no_rule():
    rewriter = re.compile(r'#include "(rules|rewrite|patterns)/')
    assert not [path.name for path in sources("src/runtime") if rewriter.search(path.read_text())]


def test_only_platform_includes_the_headers_of_a_system():
    others = set(sources("src", "cli", "python", "include")) - set(sources("src/platform"))
    assert not [path.name for path in others if SYSTEM_HEADER.search(path.read_text())]
