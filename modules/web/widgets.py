"""A Gradio widget for any field of the settings, made from its declaration."""

import json
import re
from collections.abc import Callable, Mapping
from html import escape
from typing import Any, Literal, get_args, get_origin

import gradio as gr
from pydantic.fields import FieldInfo

from ..core.errors import InglenookError, InputError
from ..core.settings import Settings, Slider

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
        field = type(self._current()).model_fields[name]
        widget = self.widgets[name] = _widget_for(field, self._shown(name))

        def edit(value: Any) -> object:
            try:
                if value != self._shown(name):
                    self._change({name: _read(field, value)})
            except InglenookError as error:
                return remark(f"Not used: {str(error).replace(name, 'it')}", trouble=True)
            return remark(field.description or "")

        # A paste into a text box, or a slider pulling a typed number into its range, is no "input".
        self.edits.append(widget.change(edit, widget, widget, **QUIETLY))

    def values(self) -> list[object]:
        return [self._shown(name) for name in self.widgets]

    def _shown(self, name: str) -> object:
        value = getattr(self._current(), name)
        if isinstance(value, tuple):
            return "\n".join(line.replace("\\", "\\\\").replace("\n", "\\n") for line in value)
        if isinstance(value, dict):
            return json.dumps(value) if value else ""
        return value


def remark(text: str, *, trouble: bool = False) -> object:
    """An update of the line under a widget's label, which Gradio reads as Markdown."""
    plain = re.sub(r"[\\`*_\[\]$~]", lambda sign: f"&#{ord(sign[0])};", escape(text))
    return gr.update(info=plain, elem_classes=["trouble"] if trouble else [])


def _widget_for(field: FieldInfo, value: Any) -> Any:
    shown = {"value": value, "label": field.title, "info": field.description}
    for note in field.metadata:
        if isinstance(note, Slider):
            return gr.Slider(note.low, note.high, step=note.step, buttons=[], **shown)
    if get_origin(field.annotation) is tuple:
        return gr.Textbox(lines=2, placeholder=r"One a line; \n is a line break", **shown)
    if get_origin(field.annotation) is Literal:
        return gr.Radio(get_args(field.annotation), **shown)
    if get_origin(field.annotation) is dict or field.annotation is str:
        return gr.Textbox(**shown)
    return gr.Checkbox(**shown) if field.annotation is bool else gr.Number(precision=0, **shown)


def _read(field: FieldInfo, value: Any) -> object:
    if value in (None, ""):
        return field.default
    if get_origin(field.annotation) is tuple:
        unescaped = {"\\n": "\n", "\\\\": "\\"}
        lines = filter(None, value.split("\n"))
        return [re.sub(r"\\[n\\]", lambda found: unescaped[found[0]], line) for line in lines]
    if get_origin(field.annotation) is dict:
        try:
            return json.loads(value)
        except ValueError:
            raise InputError('this is not JSON yet. Write it as {"42": 2.5}.') from None
    return value
