"""The Models tab: the shelf, beside the settings for the next load."""

import gradio as gr

from ..core.settings import LoadOptions
from ..services.app import Services
from .panel import panel
from .widgets import QUIETLY, SettingsForm

_AUTOMATIC = "Automatic"


def build_models_tab(page: gr.Blocks, services: Services) -> None:
    def choose(name: str) -> None:
        services.loader = None if name == _AUTOMATIC else name

    form = SettingsForm(lambda: services.options.current, services.options.change)
    with gr.Row():
        with gr.Column(scale=2, min_width=320):
            panel("models")
        with gr.Column(scale=1, min_width=280):
            gr.HTML("<h2>For the next load</h2>")
            loader = gr.Radio(
                [_AUTOMATIC, *(loader.name for loader in services.models.loaders)],
                label="Engine",
                info="Automatic goes by the model's format.",
            )
            first, *rest = LoadOptions.model_fields
            form.add(first)
            with gr.Accordion("More settings", open=False):
                for name in rest:
                    form.add(name)

    loader.input(choose, loader, **QUIETLY)
    widgets = [loader, *form.widgets.values()]
    page.load(lambda: [services.loader or _AUTOMATIC, *form.values()], None, widgets, **QUIETLY)
