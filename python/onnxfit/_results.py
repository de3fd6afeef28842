"""Results as objects. Their fields are those of the commands' JSON, which docs/commands.md describes."""

import functools
import html
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True, repr=False)
class _Printable:
    """`str()` and notebooks show what the command prints."""

    text: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.text.rstrip("\n")

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>"


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str
    shape: list[int | str | None] | None


@dataclass(frozen=True)
class ModelSummary:
    path: str | None
    nodes: int
    opset: int
    inputs: list[Tensor]
    outputs: list[Tensor]


@dataclass(frozen=True)
class TargetSummary:
    name: str
    version: str | None
    standing: str
    caveats: list[str] = field(repr=False)
    host_fallback: bool


@dataclass(frozen=True)
class Coverage:
    fits: Literal["whole", "with_host", "no"]
    partitions: int
    nodes: int
    device_nodes: int
    multiply_adds: float
    device_multiply_adds: float


@dataclass(frozen=True)
class Dequantized:
    summary: str
    nodes: list[str] = field(repr=False)
    float_weights: bool
    bytes_before: int
    bytes_after: int


@dataclass(frozen=True)
class Float16Point:
    tensor: str
    error: float | None
    peak: float
    peak_tensor: str


@dataclass(frozen=True)
class Float16:
    error: float | None
    measured_on: Literal["samples", "seeded"] | None
    converted_nodes: int
    casts: int
    along_graph: list[Float16Point] = field(repr=False)


@dataclass(frozen=True)
class QuantizedOutput:
    name: str
    error: float | None
    judged: bool
    fault: str | None


@dataclass(frozen=True)
class LayerCost:
    name: str
    op: str
    cause: str
    share: float


@dataclass(frozen=True)
class Quantization:
    precision: str
    forecast: bool
    calibration_samples: int
    test_samples: int
    max_error: float | None
    quantizers: int
    wide_quantizers: int
    outputs: list[QuantizedOutput]
    layers: list[LayerCost]
    calibration_sets: list[str]


@dataclass(frozen=True)
class BlockedNode:
    name: str
    op: str
    found: str


@dataclass(frozen=True)
class Blocker:
    cause: str
    need: str
    ops: list[str]
    partitions: int
    remedy: Literal["pinned", "rewritten", "host", "none", "unknown"]
    host_nodes: int
    nodes: list[BlockedNode] = field(repr=False)


@dataclass(frozen=True)
class Route:
    rule: str
    blocked_by: str


@dataclass(frozen=True)
class Obstacle:
    op: str
    nodes: list[str]
    need: str
    found: str
    routes: list[Route]


@dataclass(frozen=True)
class Stage:
    file: str
    place: Literal["device", "host"]
    nodes: int
    multiply_adds: float
    data_sizes: Literal["measured", "unknown"] | None
    start_nodes: list[str]
    end_nodes: list[str]
    compile_command: str | None


@dataclass(frozen=True)
class Boundary(Tensor):
    stage: int
    leaves_device: bool
    bytes: float
    range: list[float | None]
    int8_error: float | None
    worst_channel_int8_error: float | None
    reason: str


@dataclass(frozen=True)
class LatencyEstimate:
    stages_ms: list[float]
    total_ms: float
    host_alone_ms: float
    pays: bool


@dataclass(frozen=True)
class OutputComparison:
    name: str
    error: float | None
    matches: bool


@dataclass(frozen=True)
class Blame:
    tensor: str
    nodes: list[str]
    rules: list[str]


@dataclass(frozen=True, repr=False)
class Verification(_Printable):
    """True only if the results were compared and match."""

    status: Literal["matches", "differs", "not_verified"]
    summary: str
    samples: int
    inner_tensors: int
    outputs: list[OutputComparison]
    blame: Blame | None
    notes: list[str]

    def __bool__(self) -> bool:
        return self.status == "matches"

    def __repr__(self) -> str:
        return f"<Verification {self.status}: {self.summary}>"


@dataclass(frozen=True)
class Finding:
    form: str | None
    outcome: Literal["refuses", "crashes", "hangs", "differs"]
    message: str
    nodes: list[str]
    reproducer: str
    real_weights: bool


@dataclass(frozen=True)
class Confirmation:
    accepted: bool
    outputs_match: bool
    summary: str
    rounds: int
    runs: int
    findings: list[Finding]
    profile: str | None


@dataclass(frozen=True, repr=False)
class Report(_Printable):
    """One model on one target. From `check`, it is true if the model fits as it is."""

    ok: bool
    model: ModelSummary
    target: TargetSummary
    as_is: Coverage | None
    pinned: Coverage | None
    after_fit: Coverage | None
    dequantized: Dequantized | None
    float16: Float16 | None
    data_sizes: Literal["measured", "unknown"] | None
    quantization: Quantization | None
    needs_shapes: list[Tensor]
    assumed_shapes: dict[str, list[int]]
    assumed_values: dict[str, float]
    size_flags: str | None
    inner_shapes: dict[str, list[int]]
    blockers: list[Blocker]
    obstacles: list[Obstacle]
    rules: dict[str, int]
    approximate: bool
    stages: list[Stage]
    boundaries: list[Boundary]
    measured_on: Literal["samples", "seeded"] | None
    latency_estimate: LatencyEstimate | None
    device_weight_bytes: int
    tables: dict[str, list[dict[str, str]]]
    notes: list[str]
    verification: Verification | None
    confirmation: Confirmation | None
    next: str | None
    next_with_inner_shapes: str | None

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdicts = {"as_is": self.as_is, "pinned": self.pinned, "after_fit": self.after_fit}
        facts = " ".join(f"{name}={coverage.fits}" for name, coverage in verdicts.items() if coverage)
        return f"<Report {self.target.name}: {facts} blockers={len(self.blockers)}>"


@dataclass(frozen=True, repr=False)
class Result(Report):
    """What `fit` or `cut` wrote. It is a path to its folder, for `Pipeline` and `verify`."""

    folder: Path
    generated_files: list[str]
    _temporary: object = field(default=None, compare=False)

    @property
    def model_path(self) -> Path:
        """The whole rewritten model."""
        return self.folder / "model.onnx"

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        places = "+".join(stage.place for stage in self.stages)
        status = self.verification.status if self.verification is not None else None
        return f"<Result {self.target.name}: folder={str(self.folder)!r} stages={places} verification={status}>"


@dataclass(frozen=True, repr=False)
class Comparison(_Printable, Mapping[str, Report]):
    """One model on several targets: a report for each, by its name."""

    reports: dict[str, Report]

    def __getitem__(self, target: str) -> Report:
        return self.reports[target]

    def __iter__(self) -> Iterator[str]:
        return iter(self.reports)

    def __len__(self) -> int:
        return len(self.reports)

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class Target(_Printable):
    name: str
    description: str
    version: str | None
    versions: list[str]
    standing: str
    sources: list[str]
    caveats: list[str]
    host_fallback: bool
    quantizes: bool
    opsets: list[int]
    limits: list[str]
    operators: dict[str, list[str]]
    allows_unlisted: bool
    denied: list[str]

    def __repr__(self) -> str:
        return f"<Target {self.name} ({self.standing}): {self.description}>"


def from_json(kind: type[T], data: Mapping[str, Any], **more: Any) -> T:
    """Builds one of the classes above. `more` gives fields that the JSON lacks."""
    known = _field_types(typing.cast(type, kind))
    return kind(**{name: _convert(known[name], value) for name, value in data.items() if name in known} | more)


@functools.cache
def _field_types(kind: type) -> dict[str, Any]:
    return {item.name: item.type for item in fields(kind)}


def _convert(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(kind, UnionType):
        return _convert(typing.get_args(kind)[0], value)
    if typing.get_origin(kind) is list:
        return [_convert(typing.get_args(kind)[0], item) for item in value]
    if kind is Verification:
        return from_json(Verification, value, text=value["summary"])
    return from_json(kind, value) if isinstance(kind, type) and is_dataclass(kind) else value
