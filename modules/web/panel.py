"""A part of the page whose DOM a script owns.

Gradio's own components send a whole chat with every update, which takes seconds in a long one.
"""

from pathlib import Path

import gradio as gr

ASSETS = Path(__file__).parent / "assets"


def panel(name: str) -> gr.HTML:
    """NAME.html, brought to life by NAME.js. The template is constant: it would run any data."""
    script = f"new URL('ui/assets/{name}.js', document.baseURI)"
    return gr.HTML(
        html_template=(ASSETS / f"{name}.html").read_text("utf-8"),
        js_on_load=f"import({script}).then((module) => module.mount(element))",
        apply_default_css=False,
        elem_id=name,
    )
