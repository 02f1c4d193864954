"""Importing an extension's script, in the server or in a worker."""

import ast
import importlib
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from .interface import Extension
from .webui_script import WebuiScript

SCRIPT = "script.py"


def load_extension(folder: Path, values: Mapping[str, Any], **environment: Any) -> Extension:
    """`environment` is for the compatibility layer: the `services`, or a worker's `natives`."""
    pkgutil.resolve_name("modules.compat:install")(**environment)
    script = _import(folder)
    for found in vars(script).values():
        if isinstance(found, type) and issubclass(found, Extension) and found is not Extension:
            extension = found()
            extension.options = extension.options.changed(values)
            return extension
    old = WebuiScript(script, environment.get("natives", {}))
    keys = {key.lower(): key for key in old.params}
    old.params.update({keys.get(key, key): value for key, value in values.items()})
    return old


def blurb(folder: Path) -> str:
    """The first line of its script's docstring, without running it."""
    try:
        return (ast.get_docstring(ast.parse((folder / SCRIPT).read_bytes())) or "").split("\n")[0]
    except (SyntaxError, ValueError, OSError):
        return ""


def values_of(extension: Extension) -> dict[str, Any]:
    """What `load_extension` needs to make its like in a worker."""
    if isinstance(extension, WebuiScript):
        plain = str | int | float | None
        return {key: value for key, value in extension.params.items() if isinstance(value, plain)}
    return dict(extension.options.model_dump(mode="json"))


def _import(folder: Path) -> ModuleType:
    """As extensions.NAME.script, wherever the folder is, since that is how it imports its parts."""
    package = f"extensions.{folder.name.replace('.', '_')}"
    if getattr(sys.modules.get(package), "__path__", None) != [str(folder)]:
        for name in [name for name in sys.modules if name.startswith(f"{package}.")]:
            del sys.modules[name]
        sys.modules.setdefault("extensions", _package("extensions"))
        sys.modules[package] = _package(package, str(folder))
        setattr(sys.modules["extensions"], package.partition(".")[2], sys.modules[package])
    importlib.invalidate_caches()
    return importlib.import_module(f"{package}.script")


def _package(name: str, *path: str) -> ModuleType:
    package = ModuleType(name)
    package.__path__ = list(path)
    return package
