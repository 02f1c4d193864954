"""`modules.ui`."""

from collections.abc import Callable, Mapping
from typing import Any

import gradio as gr


def create_refresh_button(
    component: Any,
    refresh: Callable[[], object],
    changes: Mapping[str, Any] | Callable[[], Mapping[str, Any]],
    elem_class: str = "",
    interactive: bool = True,
) -> gr.Button:
    def update() -> object:
        refresh()
        return gr.update(**(changes() if callable(changes) else changes))

    button = gr.Button("Refresh", elem_classes=elem_class, interactive=interactive)
    button.click(update, None, component)
    return button
