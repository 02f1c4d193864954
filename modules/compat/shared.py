"""`modules.shared`: the few of its globals that mean something here."""

from argparse import Namespace
from typing import Any

from . import app, finder

processing_message = ""
input_elements: list[str] = []


class _Flags(Namespace):
    def __getattr__(self, name: str) -> None:
        """A flag that we lack was not given."""


def is_chat() -> bool:
    return True


def __getattr__(name: str) -> Any:
    services, natives = finder().services, finder().natives
    if name in ("model", "tokenizer") and name in natives:
        return natives[name]
    if name == "args":
        running = list(services.extensions.running) if services else []
        return _Flags(extensions=running, model_dir=services and str(services.paths.models))
    if name == "settings":
        return app().choices.current.model_dump() | app().extensions.inherited if services else {}
    if name == "model_name":
        return (services and services.models.status().name) or "None"
    if name == "user_data_dir":
        return app().paths.data
    if name == "model" and services and not services.models.status().model:
        return None
    raise AttributeError(name)
