"""Reading a model and its tokenizer with transformers, and explaining it when that fails."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...core.errors import InglenookError, LoadError
from ...core.machine import GIB
from ...core.paths import cache_dir
from ...core.plan import Plan
from ...core.progress import OnProgress, Progress
from ...hardware.faults import kind_of


def read_model(path: Path, plan: Plan, on_progress: OnProgress) -> PreTrainedModel:
    _report_progress_to(on_progress)
    with explained(path):
        config = transformers.AutoConfig.from_pretrained(**_source(path, plan))
        family = (
            transformers.AutoModelForSeq2SeqLM
            if config.is_encoder_decoder
            else transformers.AutoModelForCausalLM
        )
        model, report = family.from_pretrained(
            **_source(path, plan),
            **_placing(plan),
            dtype=getattr(torch, plan.options.number_type),
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        # transformers fills these with random numbers and carries on.
        raise LoadError(
            f"{path.name} lacks {len(missing)} of the weights that writing text needs, such as "
            f"{missing[0]}. Choose a text-generation model, or download this one again."
        )
    return model.eval()


def read_tokenizer(path: Path, plan: Plan) -> PreTrainedTokenizerBase:
    with explained(path):
        tokenizer = transformers.AutoTokenizer.from_pretrained(**_source(path, plan))
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder):
        raise LoadError(
            f"{path.name} has no tokenizer. Put the model's tokenizer.json or tokenizer.model in "
            "its folder, or download it again."
        )
    return tokenizer


def _placing(plan: Plan) -> dict[str, Any]:
    """One device, or limits within which accelerate fills the GPUs, then RAM, then the disk."""
    options = plan.options
    if not (options.gpu_memory or options.disk):
        return {"device_map": plan.device}
    limits: dict[int | str, int] = {n: round(cap * GIB) for n, cap in enumerate(options.gpu_memory)}
    limits["cpu"] = round(options.cpu_memory * GIB) if options.disk else 2**60
    # Weights are read in place from safetensors, so the folder gets only what must be converted.
    folder = cache_dir() / "offloaded"
    return {"device_map": "sequential", "max_memory": limits, "offload_folder": str(folder)}


def _source(path: Path, plan: Plan) -> dict[str, Any]:
    in_a_file = {"gguf_file": path.name} if path.is_file() else {}
    return {
        "pretrained_model_name_or_path": str(path.parent if in_a_file else path),
        "local_files_only": True,
        "trust_remote_code": plan.options.trust_remote_code,
        **in_a_file,
    }


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except InglenookError:
        raise
    except Exception as error:  # Each family of models fails in its own way.
        cause = " ".join(str(error).strip().partition("\n")[0].split())[:300].rstrip(".")
        kind = kind_of(f"{type(error).__name__}: {cause}")
        if kind is not LoadError:
            advice = ""
        elif "custom code" in cause:
            cause = "it needs code of its own"
            advice = " Use a GGUF of it, or if you trust its maker, start with --trust-remote-code."
        elif "CUDA" in cause and not torch.cuda.is_available():
            advice = " It needs an NVIDIA GPU. A GGUF of it, or its unquantised weights, work here."
        else:
            advice = " Check that it is a whole text-generation model, or update Inglenook."
        raise kind(
            f"transformers {transformers.__version__} could not load {path.name}: {cause}.{advice}"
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
