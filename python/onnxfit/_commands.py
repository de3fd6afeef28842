import json
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import overload

from typing_extensions import Unpack

from . import _core
from ._errors import DoesNotFitError, Error, MismatchError, NotVerifiedWarning
from ._options import (
    CheckOptions,
    CutOptions,
    FitOptions,
    ForecastOptions,
    Model,
    Request,
    StrPath,
    VerifyOptions,
    make_request,
    source,
    words,
)
from ._results import Comparison, Report, Result, Target, Verification, from_json


@overload
def check(model: Model, target: StrPath, *, html: StrPath | None = None, **options: Unpack[CheckOptions]) -> Report: ...
@overload
def check(model: Model, target: list[str] | tuple[str, ...], **options: Unpack[CheckOptions]) -> Comparison: ...
@overload
def check(model: Model, **options: Unpack[ForecastOptions]) -> Comparison: ...
@overload
def check(model: Model, *, html: StrPath | None = None, **options: Unpack[CheckOptions]) -> Report: ...
def check(
    model: Model,
    target: StrPath | list[str] | tuple[str, ...] | None = None,
    *,
    html: StrPath | None = None,
    **options: Unpack[CheckOptions],
) -> Report | Comparison:
    """Says what a target cannot run, and what `fit` would achieve.

    A list of targets gives a `Comparison`, and so does describing none, for all that are built in.
    `html` names a file for the report on one target.
    """
    request = make_request("check", options, CheckOptions)
    narrows = request.get("deny") or request.keys() & {"allow", "opset", "max_rank"}
    several = isinstance(target, list | tuple) or (target is None and not narrows)
    if several and html is not None:
        raise Error("html reports on one target; name it with target=")
    specs = words(target) or (_core.target_names() if several else [""])
    rendered, table = _core.check(source(model), specs, request, os.fspath(html or ""))
    reports = [from_json(Report, json.loads(data), text=text) for data, text in rendered]
    return Comparison(dict(zip(specs, reports, strict=True)), text=table) if several else reports[0]


def fit(
    model: Model, output: StrPath | None = None, *, target: StrPath | None = None, **options: Unpack[FitOptions]
) -> Result:
    """Rewrites a model for a target, verifies it, and writes its stages to the folder `output`.

    Without `output` the folder is temporary, and lasts as long as the result.
    `confirm` is your compiler, as a command line or a list of words, with "{}" for a device stage's file.
    "vendor" stands for the target's own software, in this Python or in `python`.
    Raises `DoesNotFitError` or `MismatchError`, and then writes nothing.
    """
    request = make_request("fit", options, FitOptions, target)
    if target is None and isinstance(output, str) and output.partition("@")[0] in _core.target_names():
        raise Error(f"the second argument is the folder to write: say target={output!r}, or {'./' + output!r}")
    return _write(output, request, lambda folder: _core.fit(source(model), folder, request))


def cut(
    model: Model,
    output: StrPath | None = None,
    *,
    start_nodes: Iterable[str] | str = (),
    end_nodes: Iterable[str] | str = (),
    **options: Unpack[CutOptions],
) -> Result:
    """Cuts a model at nodes or tensors, into the parts before, between and after. `output` is as in `fit`."""
    request = make_request("cut", options, CutOptions)
    start, end = words(start_nodes), words(end_nodes)
    return _write(output, request, lambda folder: _core.cut(source(model), folder, start, end, request))


def verify(original: Model, fitted: Model, **options: Unpack[VerifyOptions]) -> Verification:
    """Compares a model with its original. `fitted` may also be a folder or a `Result`.

    With `provider`, the device stages run there, and a node that it leaves to the CPU rules out a match.
    """
    data, text = _core.verify(source(original), source(fitted), make_request("verify", options, VerifyOptions))
    return from_json(Verification, json.loads(data), text=text)


@overload
def targets() -> list[Target]: ...
@overload
def targets(name: StrPath) -> Target: ...
def targets(name: StrPath | None = None) -> list[Target] | Target:
    """Describes the built-in targets, or one target: NAME, NAME@VERSION or a TOML file."""
    if name is None:
        return [targets(built_in) for built_in in _core.target_names()]
    data, text = _core.target(os.fspath(name))
    return from_json(Target, json.loads(data)["targets"][0], text=text)


class _TemporaryFolder:
    """Unlike `tempfile.TemporaryDirectory`, it is collected without a warning."""

    def __init__(self) -> None:
        parent = tempfile.mkdtemp(prefix="onnxfit-")
        weakref.finalize(self, shutil.rmtree, parent, ignore_errors=True)
        self._path = os.path.join(parent, "out")

    def __fspath__(self) -> str:
        return self._path


def _write(output: StrPath | None, request: Request, command: Callable[[str], tuple[str, str]]) -> Result:
    folder = _TemporaryFolder() if output is None else output
    rendered, text = command(os.fspath(folder))
    data = json.loads(rendered)
    if not data["ok"]:
        raise (MismatchError if data["verification"] else DoesNotFitError)(from_json(Report, data, text=text))
    if request.get("verify", True) and data["verification"]["status"] == "not_verified":
        warnings.warn(f"not verified: {data['verification']['summary']}", NotVerifiedWarning, stacklevel=3)
    return from_json(Result, data, text=text, folder=Path(folder).absolute(), _temporary=folder)
