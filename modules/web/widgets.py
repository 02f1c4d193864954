"""A Gradio widget for any field of the settings, made from its declaration."""

import re
from collections.abc import Callable, Mapping
from html import escape
from typing import Any

import gradio as gr

from ..core.errors import InglenookError
from ..core.settings import Settings
from .fields import Field, Kind, describe, read, shown

# For a quick handler: no queue and no spinner. Our own checks, not the widget's, judge a value.
QUIETLY: Mapping[str, Any] = {
    "queue": False,
    "preprocess": False,
    "show_progress": "hidden",
    "trigger_mode": "always_last",
    "api_visibility": "private",
}


class SettingsForm:
    """Widgets that show `current()` and pass each edit to `change` as it is made."""

    def __init__(
        self, current: Callable[[], Settings], change: Callable[[Mapping[str, Any]], object]
    ) -> None:
        self._current = current
        self._change = change
        self.widgets: dict[str, Any] = {}
        self.edits: list[Any] = []

    def add(self, name: str) -> None:
        field = describe(self._current(), name)
        widget = self.widgets[name] = _widget_for(field)

        def edit(value: Any) -> object:
            try:
                if value != self._shown(name):
                    self._change({name: read(type(self._current()), name, value)})
            except InglenookError as error:
                return remark(f"Not used: {str(error).replace(name, 'it')}", trouble=True)
            return remark(field.description)

        # A paste into a text box, or a slider pulling a typed number into its range, is no "input".
        self.edits.append(widget.change(edit, widget, widget, **QUIETLY))

    def values(self) -> list[object]:
        return [self._shown(name) for name in self.widgets]

    def _shown(self, name: str) -> object:
        return shown(getattr(self._current(), name))


def remark(text: str, *, trouble: bool = False) -> object:
    """An update of the line under a widget's label, which Gradio reads as Markdown."""
    plain = re.sub(r"[\\`*_\[\]$~]", lambda sign: f"&#{ord(sign[0])};", escape(text))
    return gr.update(info=plain, elem_classes=["trouble"] if trouble else [])


def _widget_for(field: Field) -> Any:
    common = {"value": field.value, "label": field.title, "info": field.description}
    if slider := field.slider:
        return gr.Slider(slider.low, slider.high, step=slider.step, buttons=[], **common)
    if field.kind is Kind.LINES:
        return gr.Textbox(lines=2, placeholder=r"One a line; \n is a line break", **common)
    if field.kind is Kind.CHOICE:
        return gr.Radio(field.choices, **common)
    if field.kind is Kind.SWITCH:
        return gr.Checkbox(**common)
    return gr.Number(precision=0, **common) if field.kind is Kind.NUMBER else gr.Textbox(**common)
