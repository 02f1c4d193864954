"""Reading a model and its tokenizer with transformers, and explaining it when that fails."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...core.errors import LoadError
from ...core.progress import OnProgress, Progress
from ...hardware.plan import torch_number_type
from .device import bfloat16_works, free_bytes


def read_model(path: Path, device: str, on_progress: OnProgress) -> PreTrainedModel:
    _report_progress_to(on_progress)
    with explained(path):
        config = transformers.AutoConfig.from_pretrained(**_source(path))
        family = (
            transformers.AutoModelForSeq2SeqLM
            if config.is_encoder_decoder
            else transformers.AutoModelForCausalLM
        )
        with torch.device("meta"):
            parameters = family.from_config(config, trust_remote_code=False).num_parameters()
        number_type = torch_number_type(
            device,
            str(config.dtype).removeprefix("torch."),
            bfloat16_works=bfloat16_works(device),
            parameters=parameters,
            free_bytes=free_bytes(device),
        )
        model, report = family.from_pretrained(
            **_source(path),
            dtype=getattr(torch, number_type),
            device_map="auto" if device == "cuda" else device,
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        # transformers fills these with random numbers and carries on.
        raise LoadError(
            f"{path.name} lacks {len(missing)} of the weights that writing text needs, such as "
            f"{missing[0]}. Choose a text-generation model, or download this one again."
        )
    return model.eval()


def read_tokenizer(path: Path) -> PreTrainedTokenizerBase:
    with explained(path):
        tokenizer = transformers.AutoTokenizer.from_pretrained(**_source(path))
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder):
        raise LoadError(
            f"{path.name} has no tokenizer. Put the model's tokenizer.json or tokenizer.model in "
            "its folder, or download it again."
        )
    return tokenizer


def _source(path: Path) -> dict[str, Any]:
    in_a_file = {"gguf_file": path.name} if path.is_file() else {}
    return {
        "pretrained_model_name_or_path": str(path.parent if in_a_file else path),
        "local_files_only": True,
        "trust_remote_code": False,
        **in_a_file,
    }


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each family of models fails in its own way.
        cause = " ".join(str(error).strip().partition("\n")[0].split())[:300].rstrip(".")
        if "out of memory" in cause.lower():
            advice = "Try a smaller model, or a GGUF of this one."
        elif "custom code" in cause:
            cause, advice = "it needs code of its own, which is never run", "Use a GGUF of it."
        else:
            advice = "Check that it is a whole text-generation model, or update Inglenook."
        raise LoadError(
            f"transformers {transformers.__version__} could not load {path.name}: {cause}. {advice}"
        ) from error


def _report_progress_to(on_progress: OnProgress) -> None:
    def watch(make_bar: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if options.get("desc") != "Loading weights":
            return make_bar(*args, **{**options, "disable": True})
        return count(args[0])

    def count(weights: Any) -> Iterator[Any]:
        for done, weight in enumerate(weights):
            on_progress(Progress("Reading the weights", done / len(weights)))
            yield weight

    transformers.logging.set_tqdm_hook(watch)
