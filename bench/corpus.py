"""A folder of models. Its optional manifest.json gives, by file name, "shapes" to pin and further "flags"."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Entry:
    path: Path
    shapes: dict[str, list[int]]
    flags: list[str]

    def shape_words(self, joint: str) -> list[str]:
        return [f"{name}{joint}{','.join(map(str, shape))}" for name, shape in self.shapes.items()]

    def pins(self) -> list[str]:
        return [*self.flags, *(f"--shape={word}" for word in self.shape_words("="))]


def read_corpus(folder: Path) -> list[Entry]:
    listing = folder / "manifest.json"
    manifest = json.loads(listing.read_text()) if listing.exists() else {}
    facts = {path: manifest.get(path.name, {}) for path in sorted(folder.glob("*.onnx"))}
    if not facts:
        raise SystemExit(f"{folder} holds no .onnx file")
    return [Entry(path, fact.get("shapes", {}), fact.get("flags", [])) for path, fact in facts.items()]
