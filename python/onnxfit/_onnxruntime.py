"""Finds the library in the user's own ONNX Runtime package, such as onnxruntime-gpu."""

import importlib
import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ._errors import Error


def _library_in(package: ModuleType) -> str:
    folder = Path(package.__file__ or "").parent / "capi"
    for library in (*folder.glob("libonnxruntime.*"), *folder.glob("onnxruntime.dll")):
        return str(library)
    raise Error(f"the package {package.__name__} has no ONNX Runtime library in {folder}; give ort_library a path")


def _short(provider: str) -> str:
    return provider.lower().removesuffix("executionprovider")


def ort_library(options: Mapping[str, Any]) -> object:
    """The path for `ort_library`: that of a module, or else of the installed package if it has the provider."""
    given, provider = options.get("ort_library"), _short(str(options.get("provider") or "cpu"))
    if isinstance(given, ModuleType):
        return _library_in(given)
    if given or provider == "cpu" or options.get("provider_library") or not importlib.util.find_spec("onnxruntime"):
        return given
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    package = importlib.import_module("onnxruntime")
    return _library_in(package) if provider in map(_short, package.get_available_providers()) else None
