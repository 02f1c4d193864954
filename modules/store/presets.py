"""Presets: flat YAML files of sampler settings, in text-generation-webui's format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from ..core.errors import InputError, NotFoundError
from ..core.settings import Sampling
from ..core.text import decode_text

DEFAULT_PRESET = "Balanced"

_ODD_SPACE = re.compile(r"(^\w+:)[\t\xa0 ]+|[\t\xa0 ]+$", re.MULTILINE)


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
        self._folders = folders

    def names(self) -> list[str]:
        return sorted(self._files(), key=str.lower)

    def read(self, name: str) -> Preset:
        for known, path in reversed(self._files().items()):
            if known.lower() == name.lower():
                try:
                    return _parse(known, decode_text(path.read_bytes()))
                except (InputError, OSError) as error:
                    raise InputError(f"The preset {path} cannot be used: {error}") from None
        raise NotFoundError(f"There is no preset {name!r}. Use one of {', '.join(self.names())}.")

    def _files(self) -> dict[str, Path]:
        return {
            path.stem: path
            for folder in self._folders
            for path in sorted(folder.glob("[!.]*"))
            if path.suffix.lower() in (".yaml", ".yml")
        }


def _parse(name: str, text: str) -> Preset:
    try:
        # Editors put in tabs and no-break spaces, which YAML does not take for white space.
        content = yaml.safe_load(_ODD_SPACE.sub(r"\1 ", text))
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}" if mark else "it"
        raise InputError(f"{where} is not YAML. Write each setting as `top_p: 0.9`.") from None
    if not isinstance(content, dict):
        raise InputError("it holds no settings. Write one a line, as `top_p: 0.9`.")
    values = {str(key).lower(): value for key, value in content.items() if value is not None}
    if str(values.pop("do_sample", True)).lower() in ("false", "no", "off", "0"):
        values["temperature"] = 0
    unknown = [key for key in values if key not in Sampling.model_fields]
    return Preset(
        name,
        Sampling().changed({key: value for key, value in values.items() if key not in unknown}),
        f"{name} also sets {', '.join(unknown)}, which Inglenook ignores." if unknown else None,
    )
