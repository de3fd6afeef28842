"""The keyword arguments that the commands share. Each is the command line's flag of the same name."""

import difflib
import io
import numbers
import operator
import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Packed, pack
from ._errors import Error


class ModelProto(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


StrPath = str | os.PathLike[str]
Model = StrPath | bytes | bytearray | memoryview | io.BytesIO | ModelProto
Shape = Sequence[int | None]


class PinOptions(TypedDict, total=False):
    """A string is read as on the command line."""

    shapes: Mapping[str, Shape | str] | Shape | str | None
    dims: Mapping[str, int] | str | None
    values: Mapping[str, ArrayLike] | str | None


class SampleOptions(PinOptions, total=False):
    inputs: Mapping[str, ArrayLike | StrPath] | StrPath | None
    tolerance: float | None


class VerifyOptions(SampleOptions, total=False):
    provider: str | None
    provider_library: StrPath | None
    provider_options: Mapping[str, object] | None
    ort_library: StrPath | None


class CutOptions(SampleOptions, total=False):
    verify: bool
    boundary_layout: Literal["nchw", "nhwc"]


class ForecastOptions(PinOptions, total=False):
    host_fallback: bool | None
    approximate: bool
    precision: Literal["float32", "float16"] | None
    maximal_cut: bool
    max_device_stages: int | None


class CheckOptions(ForecastOptions, total=False):
    deny: Iterable[str] | StrPath | None
    allow: Iterable[str] | StrPath | None
    opset: int | None
    max_rank: int | None


class FitOptions(CheckOptions, CutOptions, total=False):
    confirm: str | Sequence[StrPath] | None
    python: StrPath | None
    timeout: float | None
    max_rounds: int | None


class Runtime:
    """What runs the device stages, as the core reads it."""

    def __init__(
        self,
        provider: str | None,
        provider_library: StrPath | None,
        provider_options: Mapping[str, object] | None,
        ort_library: StrPath | None,
        threads: int = 0,
    ) -> None:
        self.provider = "" if provider is None else str(provider)
        self.provider_library = os.fspath(provider_library or "")
        self.provider_options = {str(key): _option_text(value) for key, value in (provider_options or {}).items()}
        self.ort_library = os.fspath(ort_library or "")
        self.threads = _whole(threads, "threads", 2**31)


def _option_text(value: object) -> str:
    return "" if value is None else str(int(value) if isinstance(value, bool) else value)


@dataclass
class Request:
    """What the core reads."""

    target: str
    deny: list[str]
    allow: list[str]
    opset: int | None
    max_rank: int | None
    host_fallback: bool | None
    shapes: dict[str, list[int]]
    dims: dict[str, int]
    values: dict[str, str]
    values_text: list[str]
    input_files: list[str]
    input_arrays: Packed
    approximate: bool
    maximal_cut: bool
    max_device_stages: int | None
    boundary_layout: str
    precision: str
    confirm: str | None
    python: str
    runtime: Runtime
    timeout: float | None
    max_rounds: int | None
    verify: bool
    tolerance: float | None

    @property
    def narrows(self) -> bool:
        return bool(self.deny or self.allow) or self.opset is not None or self.max_rank is not None


def source(model: Model) -> str | bytes:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model)
    if isinstance(model, io.BytesIO):
        return model.getvalue()
    if not hasattr(model, "SerializeToString"):
        raise TypeError(f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    try:
        return model.SerializeToString()
    except Exception as error:
        raise Error(f"cannot serialize the model ({error}); above 2 GB, save it and pass its path") from error


def words(given: Iterable[str] | StrPath | None) -> list[str]:
    if isinstance(given, str | os.PathLike):
        return [os.fspath(given)]
    return [] if given is None else [os.fspath(word) for word in given]


def _whole(number: Any, name: str, limit: int = 2**63) -> int:
    if not hasattr(number, "__index__"):
        raise TypeError(f"{name} takes whole numbers, not {number!r}")
    if abs(operator.index(number)) >= limit:
        raise Error(f"{number} is too large for {name}")
    return operator.index(number)


def _sizes(options: Mapping[str, Any]) -> tuple[dict[str, list[int]], dict[str, int]]:
    given = [options.get(key) for key in ("shapes", "dims")]
    typed = [[pin] if isinstance(pin, str) else [] for pin in given]
    shapes, dims = _core.parse_pins(typed[0], typed[1])
    by_shape, by_dim = ({} if pin is None or isinstance(pin, str) else pin for pin in given)
    for name, shape in (by_shape if isinstance(by_shape, Mapping) else {"": by_shape}).items():
        sizes = _core.parse_pins([shape], [])[0].popitem()[1] if isinstance(shape, str) else shape
        shapes[str(name)] = [-1 if size is None else _whole(size, "shapes") for size in sizes]
    dims |= {str(name): _whole(size, "dims") for name, size in by_dim.items()}
    return shapes, dims


def _values(given: Any) -> tuple[dict[str, str], list[str]]:
    """Each input's numbers as text, and what was given as on the command line."""
    if given is None or isinstance(given, str):
        return {}, words(given)

    def text(value: ArrayLike) -> str:
        # NumPy would round the integers of a list that no one integer type holds.
        elements = np.asarray(value, object).ravel()
        return str([int(n) if isinstance(n, numbers.Integral) else float(n) for n in elements])

    return {str(name): text(value) for name, value in given.items()}, []


def _samples(inputs: Any) -> tuple[list[str], Packed]:
    if inputs is None or isinstance(inputs, str | os.PathLike):
        return words(inputs), {}
    named = inputs if isinstance(inputs, Mapping) else {"": inputs}
    paths = {name: data for name, data in named.items() if isinstance(data, str | os.PathLike)}
    arrays = {name: data for name, data in named.items() if name not in paths}
    return [f"{name}={os.fspath(path)}" for name, path in paths.items()], pack(arrays)


def make_request(function: str, options: Mapping[str, Any], known: Any, target: StrPath | None = None) -> Request:
    """`known` is the TypedDict of the options that `function` takes."""
    for name in options.keys() - known.__optional_keys__:
        near = difflib.get_close_matches(name, known.__optional_keys__, n=1)
        raise TypeError(f"{function}() has no option {name!r}" + (f"; did you mean {near[0]!r}?" if near else ""))

    def count(name: str) -> int | None:
        return None if options.get(name) is None else _whole(options[name], name, 2**31)

    allow = words(options.get("allow"))
    if not allow and options.get("allow") is not None:
        raise Error("allow names no operator")
    shapes, dims = _sizes(options)
    values, values_text = _values(options.get("values"))
    input_files, input_arrays = _samples(options.get("inputs"))
    confirm = options.get("confirm")
    python = options.get("python") or (
        os.environ.get("ONNXFIT_PYTHON") or sys.executable if confirm == "vendor" else ""
    )
    return Request(
        target=os.fspath(target or ""),
        deny=words(options.get("deny")),
        allow=allow,
        opset=count("opset"),
        max_rank=count("max_rank"),
        host_fallback=None if options.get("host_fallback") is None else bool(options["host_fallback"]),
        shapes=shapes,
        dims=dims,
        values=values,
        values_text=values_text,
        input_files=input_files,
        input_arrays=input_arrays,
        approximate=bool(options.get("approximate")),
        maximal_cut=bool(options.get("maximal_cut")),
        max_device_stages=count("max_device_stages"),
        precision=str(options.get("precision") or ""),
        boundary_layout=str(options.get("boundary_layout", "nchw")),
        confirm=confirm if confirm is None or isinstance(confirm, str) else shlex.join(words(confirm)),
        python=os.fspath(python),
        runtime=Runtime(
            options.get("provider"),
            options.get("provider_library"),
            options.get("provider_options"),
            options.get("ort_library"),
        ),
        timeout=None if options.get("timeout") is None else float(options["timeout"]),
        max_rounds=count("max_rounds"),
        verify=bool(options.get("verify", True)),
        tolerance=None if options.get("tolerance") is None else float(options["tolerance"]),
    )
