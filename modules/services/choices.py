"""The settings in use on the page: what was saved, with this start's flags on top."""

import contextlib
import threading
from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from ..core.errors import InputError
from ..core.settings import Sampling, Settings
from ..store.preferences import PreferenceStore
from ..store.presets import DEFAULT_PRESET, Preset, Presets, style_of

Chosen = TypeVar("Chosen", bound=Settings)


class Choices(Generic[Chosen]):
    """Only the fields in `lasting`, if it is given, are kept for the next start."""

    def __init__(
        self,
        store: PreferenceStore,
        name: str,
        defaults: Chosen,
        flags: Mapping[str, Any],
        lasting: set[str] | None = None,
    ) -> None:
        self._store = store
        self._name = name
        self._lasting = lasting
        self._lock = threading.Lock()
        self._flags = dict(flags)
        self._saved = defaults.changed(store.get(name, {}))

    @property
    def current(self) -> Chosen:
        return self._saved.changed(self._flags)

    def change(self, values: Mapping[str, Any]) -> None:
        """Keep a change made in the page. From then on it beats a flag."""
        with self._lock:
            changed = self._saved.changed(values)
            self._store.set(self._name, changed.model_dump(mode="json", include=self._lasting))
            self._saved = changed
            self._flags = {name: v for name, v in self._flags.items() if name not in values}


class SamplingChoices(Choices[Sampling]):
    def __init__(self, store: PreferenceStore, presets: Presets, flags: Mapping[str, Any]) -> None:
        defaults = presets.read(DEFAULT_PRESET).sampling.changed({"context_shift": True})
        super().__init__(store, "sampling", defaults, flags)
        self.presets = presets

    def apply_preset(self, name: str) -> Preset:
        preset = self.presets.read(name)
        self.change(preset.values())
        return preset

    def matching_preset(self) -> str | None:
        for name in self.presets.names():
            with contextlib.suppress(InputError):
                if style_of(self.presets.read(name).sampling) == style_of(self.current):
                    return name
        return None
