"""The Parameters tab: a preset, and a widget for each sampler setting."""

import gradio as gr

from ..core.errors import InglenookError
from ..core.settings import Sampling
from ..services.choices import SamplingChoices
from .widgets import QUIETLY, SettingsForm, remark

_SCOPE = "These settings apply to the chat and the notebook, and are saved as you change them."


def build_parameters_tab(page: gr.Blocks, choices: SamplingChoices) -> None:
    preset = gr.Radio(choices.presets.names(), label="Preset", info=_SCOPE)
    form = SettingsForm(lambda: choices.current, choices.change)
    with gr.Row():
        for title, names in Sampling.groups().items():
            with gr.Column(min_width=280):
                gr.HTML(f"<h2>{title.capitalize()}</h2>")
                for name in names:
                    form.add(name)

    def preset_in_use() -> object:
        return gr.update(choices=choices.presets.names(), value=choices.matching_preset())

    def apply(name: str) -> list[object]:
        try:
            trouble = choices.apply_preset(name).warning
        except InglenookError as error:
            trouble = str(error)
        return [remark(trouble or _SCOPE, trouble=bool(trouble)), *form.values()]

    widgets = list(form.widgets.values())
    page.load(lambda: [preset_in_use(), *form.values()], None, [preset, *widgets], **QUIETLY)
    preset.input(apply, preset, [preset, *widgets], **QUIETLY)
    for edit in form.edits:
        edit.success(preset_in_use, None, preset, **QUIETLY)
