import os
import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _core
from ._arrays import Arrays, Packed, pack, unpack
from ._errors import Error, NotVerifiedWarning
from ._options import StrPath, convert
from ._results import OutputComparison

Executor = Callable[[Arrays], Mapping[str, ArrayLike]]


@dataclass(frozen=True)
class TensorInfo:
    """What the plan promises about one tensor. A size of -1 is dynamic."""

    name: str
    type: str
    shape: list[int] | None
    layout: str


@dataclass(frozen=True)
class Encoding:
    """How a device holds a float tensor: real = (code - zero_point) * scale."""

    type: str
    scale: float
    zero_point: int = 0


@dataclass(frozen=True)
class StageInfo:
    file: str
    place: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    optional_inputs: list[TensorInfo]


@dataclass(frozen=True)
class StateInfo:
    """An output that the next run takes as an input, unless that run feeds it."""

    input: str
    output: str


@dataclass(frozen=True)
class VariantInfo:
    """The model at one of the sizes that it was fitted for. `stages` are indices into the pipeline's."""

    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    stages: list[int]


@dataclass(frozen=True)
class RecordedVerification:
    """What `fit` or `cut` found. True only if the status is "matches", and not "not_verified" or "not_recorded"."""

    status: str
    summary: str

    def __bool__(self) -> bool:
        return self.status == "matches"


@dataclass(frozen=True)
class StageTiming:
    runs: int
    total_seconds: float
    fastest_seconds: float
    slowest_seconds: float


@dataclass(frozen=True)
class ExecutorCheck:
    """True if every output matches."""

    outputs: list[OutputComparison]

    def __bool__(self) -> bool:
        return all(output.matches for output in self.outputs)


def _tensors(described: Iterable[tuple[Any, ...]]) -> list[TensorInfo]:
    return [TensorInfo(*tensor) for tensor in described]


class Pipeline:
    """Runs the stages of a folder that `fit` or `cut` wrote, on ONNX Runtime or on your own functions."""

    def __init__(
        self,
        folder: StrPath,
        *,
        provider: str | None = None,
        provider_library: StrPath | None = None,
        provider_options: Mapping[str, object] | None = None,
        ort_library: StrPath | ModuleType | None = None,
        threads: int = 0,
    ) -> None:
        # A temporary folder lasts as long as its `Result`.
        self._folder = folder
        libraries = {"provider_library": provider_library, "ort_library": ort_library}
        runtime = convert({"provider": provider, "provider_option": provider_options, "threads": threads, **libraries})
        self._core = _core.Pipeline(os.fspath(folder), runtime)
        self.inputs = _tensors(self._core.inputs())
        self.optional_inputs = _tensors(self._core.optional_inputs())
        self.outputs = _tensors(self._core.outputs())
        self.stages = [StageInfo(file, place, *map(_tensors, ports)) for file, place, *ports in self._core.stages()]
        self.state = [StateInfo(*names) for names in self._core.state()]
        self.variants = [VariantInfo(_tensors(ins), _tensors(outs), at) for ins, outs, at in self._core.variants()]
        self.verification = RecordedVerification(*self._core.verification())
        if not self.verification:
            warnings.warn(f"not verified: {self.verification.summary}", NotVerifiedWarning, stacklevel=2)

    def run(self, inputs: Mapping[str, ArrayLike]) -> Arrays:
        """Takes the model's inputs by name, and gives its outputs. State that is left out is carried over."""
        return self._in_order(self._core.run(pack(inputs)))

    def reset_state(self) -> None:
        """Forgets the state of earlier runs."""
        self._core.reset_state()

    def cpu_nodes(self, stage: int) -> list[str]:
        """Loads a stage, and names the nodes that the provider leaves to the CPU."""
        return self._core.cpu_nodes(self._index(stage))

    def stream(self, frames: Iterable[Mapping[str, ArrayLike]], queue_size: int = 2) -> Generator[Arrays, None, None]:
        """Overlaps frames across stages, and yields their outputs in order. Another thread reads `frames`."""
        packed = (pack(frame) for frame in frames)
        stream = self._core.stream(lambda: next(packed, None), queue_size)
        # The threads must end before the interpreter does, even if this generator is never finished.
        close = weakref.finalize(self, stream.close)
        try:
            while (outputs := stream.next()) is not None:
                yield self._in_order(outputs)
        finally:
            close()

    def replace(self, stage: int, executor: Executor | None, encodings: Mapping[str, Encoding] | None = None) -> None:
        """From now on `executor` runs this stage, from a dict of arrays to another. None undoes that.

        It takes and gives the float tensors that `encodings` names as the device's own integer buffers.
        """
        buffers = {
            name: (np.dtype(e.type).name, float(e.scale), int(e.zero_point)) for name, e in (encodings or {}).items()
        }
        if executor is None:
            self._core.replace(self._index(stage), None, {})
        elif callable(executor):
            self._core.replace(self._index(stage), lambda inputs: pack(executor(unpack(inputs))), buffers)
        else:
            raise TypeError(f"a stage's executor is a callable or None, not {type(executor).__name__}")

    def check(self, stage: int, inputs: Mapping[str, ArrayLike], tolerance: float = 1e-3) -> ExecutorCheck:
        """Compares a stage's executor with its ONNX file. `inputs` are the whole model's."""
        outputs = self._core.check(self._index(stage), pack(inputs), tolerance)
        return ExecutorCheck([OutputComparison(*output) for output in outputs])

    def timings(self) -> list[StageTiming]:
        """For each stage, over all runs and streams since the last reset."""
        return [StageTiming(*timing) for timing in self._core.timings()]

    def reset_timings(self) -> None:
        self._core.reset_timings()

    def __repr__(self) -> str:
        return f"<Pipeline {os.fspath(self._folder)!r}: {'+'.join(stage.place for stage in self.stages)}>"

    def _index(self, stage: int) -> int:
        if not -len(self.stages) <= stage < len(self.stages):
            raise Error(f"there is no stage {stage}; the plan has {len(self.stages)}")
        return stage % len(self.stages)

    def _in_order(self, packed: Packed) -> Arrays:
        # A sequence or a map comes as several arrays, under names of their own.
        names = [output.name for output in self.outputs if output.name in packed]
        return unpack({name: packed[name] for name in names} | packed)
