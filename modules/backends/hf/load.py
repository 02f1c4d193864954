"""From a model folder to a Backend."""

from pathlib import Path

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...core.models import ModelInfo
from ...core.progress import OnProgress, Progress
from ...core.settings import LoadOptions
from ...engine.backend import Backend
from ...hardware.cores import usable_cores
from ...hardware.plan import plan_load, torch_device
from .device import placement
from .runners import make_backend
from .tokenizer import HfTokenizer
from .weights import explained, read_model, read_tokenizer

# What a tokenizer reports as its longest input when its maker set none.
_UNLIMITED = 10**9


def load(path: Path, options: LoadOptions, on_progress: OnProgress) -> Backend:
    cores = usable_cores()
    torch.set_num_threads(options.threads or cores)
    device = torch_device(
        cpu_only=options.cpu, cuda=torch.cuda.is_available(), mps=torch.backends.mps.is_available()
    )
    model = read_model(path, device, on_progress)
    library_tokenizer = read_tokenizer(path)
    plan = plan_load(options, _trained_window(model, library_tokenizer), cores, device != "cpu")

    tokenizer = HfTokenizer(library_tokenizer)
    template = library_tokenizer.chat_template
    info = ModelInfo(
        window=plan.window,
        slots=plan.slots,
        batch_size=plan.batch_size,
        encoder_decoder=model.config.is_encoder_decoder,
        vocabulary=tokenizer.describe(
            model.get_output_embeddings().out_features, _end_tokens(model, library_tokenizer)
        ),
        chat_template=template.get("default") if isinstance(template, dict) else template,
        placement=placement(model),
        notes=plan.notes,
    )
    on_progress(Progress("Trying it out"))
    with explained(path):
        return make_backend(model, tokenizer, info)


def _trained_window(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> int | None:
    config = model.config.get_text_config()
    positions: int | None = getattr(config, "max_position_embeddings", None)
    longest: int = tokenizer.model_max_length
    return positions or (longest if longest < _UNLIMITED else None)


def _end_tokens(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> set[int]:
    listed = model.generation_config.eos_token_id
    tokens = [*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id]
    return {token for token in tokens if token is not None}
