"""Samples from an iterable. Calibration reads them several times, so they wait on disk and not in memory."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._errors import Error

# One run's inputs, or its only input.
Sample = Mapping[str, ArrayLike] | ArrayLike


class _Folder(str):
    """An --input word whose folder lasts as long as it does."""


def is_stream(inputs: Any) -> bool:
    """Whether it gives samples one by one, and is not itself an array."""
    is_whole = isinstance(inputs, Mapping | Sequence) or hasattr(inputs, "__array__")
    return isinstance(inputs, Iterable) and not is_whole


def spool(samples: Iterable[Sample]) -> list[str]:
    """Writes a folder of .npy files for each input, and gives the --input words for them."""
    folders: dict[str, str] = {}
    words: list[str] = []
    for index, sample in enumerate(samples):
        arrays = sample if isinstance(sample, Mapping) else {"": sample}
        for name in arrays if index == 0 else ():
            folders[name] = tempfile.mkdtemp(prefix="onnxfit-")
            words.append(_Folder(f"{name}={folders[name]}" if name else folders[name]))
            weakref.finalize(words[-1], shutil.rmtree, folders[name], ignore_errors=True)
        if arrays.keys() != folders.keys():
            raise Error(f"sample {index} is for {sorted(arrays)}, but the first is for {sorted(folders)}")
        for name, array in arrays.items():
            np.save(os.path.join(folders[name], f"sample-{index:09}.npy"), np.asarray(array), allow_pickle=False)
    if not words:
        raise Error("inputs gives no samples")
    return words
