"""Presets: flat YAML files of sampler settings, in text-generation-webui's format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError, NotFoundError
from ..core.settings import Sampling
from .named_files import NamedFiles
from .yaml_files import read_settings

DEFAULT_PRESET = "Balanced"


@dataclass(frozen=True)
class Preset:
    """`warning` names the file's keys that are no setting of ours."""

    name: str
    sampling: Sampling
    warning: str | None

    def values(self) -> dict[str, Any]:
        """What choosing it changes."""
        return style_of(self.sampling) | self.sampling.model_dump(exclude_defaults=True)


def style_of(sampling: Sampling) -> dict[str, Any]:
    """All but the settings that belong to a task, which a preset leaves unless it sets them."""
    return sampling.model_dump(
        exclude={"max_new_tokens", "context_shift", "seed", "stop", "logit_bias"}
    )


class Presets:
    """A preset in a later folder hides one of the same name in an earlier folder."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.files = NamedFiles(folders, (".yml", ".yaml"))

    def names(self) -> list[str]:
        return sorted(self.files.paths(), key=str.lower)

    def read(self, name: str) -> Preset:
        if not (path := self.files.find(name)):
            known = ", ".join(self.names())
            raise NotFoundError(f"There is no preset {name!r}. Use one of {known}.")
        try:
            return preset_from(path.stem, read_settings(path))
        except InputError as error:
            raise InputError(f"The preset {path} cannot be used: {error}") from None


def is_preset(settings: Mapping[str, Any]) -> bool:
    return any(key.lower() in (*Sampling.model_fields, "do_sample") for key in settings)


def preset_from(name: str, settings: Mapping[str, Any]) -> Preset:
    values = {key.lower(): value for key, value in settings.items()}
    if str(values.pop("do_sample", True)).lower() in ("false", "no", "off", "0"):
        values["temperature"] = 0
    unknown = [key for key in values if key not in Sampling.model_fields]
    return Preset(
        name,
        Sampling().changed({key: value for key, value in values.items() if key not in unknown}),
        f"{name} also sets {', '.join(unknown)}, which Inglenook ignores." if unknown else None,
    )
