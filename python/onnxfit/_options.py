"""The keyword arguments that the commands share. Each is the command line's flag of the same name."""

import difflib
import io
import numbers
import operator
import os
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, Literal, Protocol, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import pack
from ._errors import Error
from ._onnxruntime import ort_library
from ._samples import Sample, is_stream, spool


class ModelProto(Protocol):
    """An `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


StrPath = str | os.PathLike[str]
Model = StrPath | bytes | bytearray | memoryview | io.BytesIO | ModelProto
Shape = Sequence[int | None]
# What the core reads: the rows of onnxfit/options.hpp by keyword, and the pins and data that are not text.
Request = dict[str, Any]


class PinOptions(TypedDict, total=False):
    """A string is read as on the command line."""

    shapes: Mapping[str, Shape | str] | Shape | str | None
    dims: Mapping[str, int] | str | None
    values: Mapping[str, ArrayLike] | str | None


class DataOptions(PinOptions, total=False):
    inputs: Mapping[str, ArrayLike | StrPath] | Iterable[Sample] | StrPath | None
    image_resize: Literal["stretch", "crop", "letterbox"] | None
    image_mean: float | Sequence[float] | str | None
    image_scale: float | Sequence[float] | str | None
    image_bgr: bool


class SampleOptions(DataOptions, total=False):
    tolerance: float | None


class EdgeOptions(TypedDict, total=False):
    layout: Iterable[str] | str | None
    uint8: Iterable[str] | str | None
    batch: int | None
    keep_output: Iterable[str] | str | None
    drop_zipmap: bool


class VerifyOptions(SampleOptions, EdgeOptions, total=False):
    provider: str | None
    provider_library: StrPath | None
    provider_options: Mapping[str, object] | None
    ort_library: StrPath | ModuleType | None


class CutOptions(SampleOptions, total=False):
    verify: bool
    boundary_layout: Literal["nchw", "nhwc"]


class ForecastOptions(DataOptions, EdgeOptions, total=False):
    inner_shape: Iterable[str] | str | None
    host_fallback: bool | None
    approximate: bool
    cache_length: int | None
    precision: Literal["float32", "float16", "int8", "int16"] | None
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
    max_error: float | None
    dump_passes: StrPath | None
    sizes: str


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


def _typed(name: str, value: Any) -> object:
    """`value` as the type that the option has in the core."""
    kind = type(_core.option_examples[name])
    if kind is int:
        return _whole(value, name, 2**31)
    if kind is list:
        return words(value)
    if kind is dict:
        return {str(key): "" if v is None else str(int(v) if isinstance(v, bool) else v) for key, v in value.items()}
    return os.fspath(value) if isinstance(value, os.PathLike) else kind(value)  # type: ignore[call-arg]


def convert(options: Mapping[str, Any]) -> Request:
    options = {**options, "ort_library": ort_library(options)}
    return {name: _typed(name, value) for name, value in options.items() if value is not None}


def _pins(shapes: Any, dims: Any, values: Any) -> Request:
    """Text goes to the option of the command line, and the rest by name."""

    def numbers_text(value: ArrayLike) -> str:
        # NumPy would round the integers of a list that no one integer type holds.
        elements = np.asarray(value, object).ravel()
        return str([int(n) if isinstance(n, numbers.Integral) else float(n) for n in elements])

    def items(given: Any) -> Iterable[tuple[str, Any]]:
        return [] if given is None or isinstance(given, str) else [(str(name), pin) for name, pin in given.items()]

    by_name = items(shapes if shapes is None or isinstance(shapes, Mapping) else {"": shapes})
    return {
        "shape": [f"{name}={shape}" if name else shape for name, shape in by_name if isinstance(shape, str)],
        "dim": [dims] if isinstance(dims, str) else [],
        "value": [values] if isinstance(values, str) else [],
        "shapes": {
            name: [-1 if size is None else _whole(size, "shapes") for size in shape]
            for name, shape in by_name
            if not isinstance(shape, str)
        },
        "dims": {name: _whole(size, "dims") for name, size in items(dims)},
        "values": {name: numbers_text(value) for name, value in items(values)},
    }


def _stacked(samples: Sequence[Mapping[str, ArrayLike]]) -> dict[str, ArrayLike]:
    """The core takes several samples as arrays with one more axis."""
    shapes = [{name: np.shape(data) for name, data in sample.items()} for sample in samples]
    for index, found in enumerate(shapes):
        if found != shapes[0]:
            raise Error(f"all samples need the same inputs and shapes, but 0 has {shapes[0]} and {index} has {found}")
    return {name: np.stack([np.asarray(sample[name]) for sample in samples]) for name in shapes[0]}


def _samples(inputs: Any) -> Request:
    if inputs is None or isinstance(inputs, str | os.PathLike):
        return {"input": words(inputs)}
    if isinstance(inputs, list | tuple) and inputs and all(isinstance(sample, Mapping) for sample in inputs):
        inputs = _stacked(inputs)
    if is_stream(inputs):
        return {"input": spool(inputs)}
    named = inputs if isinstance(inputs, Mapping) else {"": inputs}
    paths = {name: data for name, data in named.items() if isinstance(data, str | os.PathLike)}
    arrays = {name: data for name, data in named.items() if name not in paths}
    return {"input": [f"{name}={os.fspath(path)}" for name, path in paths.items()], "inputs": pack(arrays)}


def make_request(function: str, options: Mapping[str, Any], known: Any, target: StrPath | None = None) -> Request:
    """`known` is the TypedDict of the options that `function` takes."""
    for name in options.keys() - known.__optional_keys__:
        near = difflib.get_close_matches(name, known.__optional_keys__, n=1)
        raise TypeError(f"{function}() has no option {name!r}" + (f"; did you mean {near[0]!r}?" if near else ""))

    given = dict(options)
    request = _pins(*(given.pop(name, None) for name in ("shapes", "dims", "values")))
    request |= _samples(given.pop("inputs", None))
    for name in given.keys() & {"image_mean", "image_scale"}:
        if not isinstance(given[name], str | None):
            given[name] = ",".join(str(float(number)) for number in np.ravel(given[name]))
    given["provider_option"] = given.pop("provider_options", None)
    if given.get("confirm") == "vendor":
        given["python"] = given.get("python") or os.environ.get("ONNXFIT_PYTHON") or sys.executable
    elif not isinstance(given.get("confirm"), str | None):
        given["confirm"] = shlex.join(words(given["confirm"]))
    request |= convert(given)
    if request.get("allow") == []:
        raise Error("allow names no operator")
    return request | {"target": os.fspath(target or "")}
