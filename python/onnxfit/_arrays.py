"""Between NumPy and the core, which takes and gives {name: (type, shape, data)}."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._errors import Error

Arrays = dict[str, NDArray[Any]]
Packed = dict[str, tuple[str, list[int], Any]]


def pack(arrays: Mapping[str, ArrayLike]) -> Packed:
    if not isinstance(arrays, Mapping) or not all(isinstance(name, str) for name in arrays):
        raise TypeError(f"expected a dict of arrays by tensor name, got {type(arrays).__name__}")
    packed: Packed = {}
    for name, data in arrays.items():
        array = np.asarray(data)
        if array.dtype.kind in "OSU":
            items = [item.decode() if isinstance(item, bytes) else item for item in array.ravel().tolist()]
            if not all(isinstance(item, str) for item in items):
                raise TypeError(f"{name!r} is neither an array of numbers nor one of strings")
            packed[name] = ("string", list(array.shape), items)
        else:
            flat = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1)
            packed[name] = (array.dtype.name, list(array.shape), flat.view(np.uint8))
    return packed


def unpack(packed: Packed) -> Arrays:
    arrays: Arrays = {}
    for name, (kind, shape, data) in packed.items():
        try:
            flat = np.array(data, dtype=object) if kind == "string" else np.frombuffer(data, kind)
        except TypeError:
            raise Error(f"{name!r} is of type {kind}, which NumPy lacks") from None
        arrays[name] = flat.reshape(shape)
    return arrays
