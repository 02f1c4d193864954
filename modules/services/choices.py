"""The settings in use on the page: what was saved, with this start's flags on top."""

import contextlib
import threading
from collections.abc import Mapping
from typing import Any

from ..core.errors import InputError
from ..core.settings import Sampling
from ..store.preferences import PreferenceStore
from ..store.presets import DEFAULT_PRESET, Preset, Presets

# These belong to a task, not to a style, so choosing a preset leaves them unless it sets them.
_OUTLAST_PRESETS = {"max_new_tokens", "seed", "stop", "logit_bias"}


class SamplingChoices:
    def __init__(self, store: PreferenceStore, presets: Presets, flags: Mapping[str, Any]) -> None:
        self.presets = presets
        self._store = store
        self._lock = threading.Lock()
        self._flags = dict(flags)
        saved = store.get("sampling", None)
        self._saved = Sampling().changed(saved) if saved else presets.read(DEFAULT_PRESET).sampling

    @property
    def current(self) -> Sampling:
        return self._saved.changed(self._flags)

    def change(self, values: Mapping[str, Any]) -> None:
        """Keep a change made in the page. From then on it beats a flag."""
        with self._lock:
            changed = self._saved.changed(values)
            self._store.set("sampling", changed.model_dump(mode="json"))
            self._saved = changed
            self._flags = {name: v for name, v in self._flags.items() if name not in values}

    def apply_preset(self, name: str) -> Preset:
        preset = self.presets.read(name)
        self.change(_style(preset.sampling) | preset.sampling.model_dump(exclude_defaults=True))
        return preset

    def matching_preset(self) -> str | None:
        for name in self.presets.names():
            with contextlib.suppress(InputError):
                if _style(self.presets.read(name).sampling) == _style(self.current):
                    return name
        return None


def _style(sampling: Sampling) -> dict[str, Any]:
    return sampling.model_dump(exclude=_OUTLAST_PRESETS)
