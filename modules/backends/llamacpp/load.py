"""From a GGUF file to a Backend."""

import ctypes
import os
from pathlib import Path

import llama_cpp

from ...core.errors import LoadError
from ...core.models import ModelInfo, Placement
from ...core.progress import OnProgress, Progress
from ...core.settings import LoadOptions
from ...engine.backend import Backend, Chunk, Runner
from ...engine.drafts.costs import SIZES
from ...engine.seq2seq import EncoderDecoder
from ...hardware.cores import usable_cores
from ...hardware.llama_report import where_it_runs
from ...hardware.plan import Plan, plan_load
from .log import NativeLog
from .runner import LlamaRunner
from .states import LlamaStates
from .tokenizer import LlamaTokenizer

_CACHE_TYPES = {
    "fp16": llama_cpp.GGML_TYPE_F16,
    "q8_0": llama_cpp.GGML_TYPE_Q8_0,
    "q4_0": llama_cpp.GGML_TYPE_Q4_0,
}


def load(path: Path, options: LoadOptions, on_progress: OnProgress) -> Backend:
    log = NativeLog()
    llama_cpp.llama_backend_init()
    model = _read_weights(path, options, on_progress)
    if not model:
        raise LoadError(_explain_refusal(path, log.cause()))
    if not llama_cpp.llama_model_has_decoder(model):
        raise LoadError(f"{path.name} only encodes text. Choose a model that writes it.")

    on_progress(Progress("Preparing the cache"))
    on_gpu = where_it_runs(log.lines)[0] != "CPU"
    plan = plan_load(options, llama_cpp.llama_model_n_ctx_train(model), usable_cores(), on_gpu)
    has_encoder = llama_cpp.llama_model_has_encoder(model)
    slots = 1 if has_encoder else plan.slots
    if on_gpu:
        # Gathering each slot's cells costs CUDA a tenth of its speed, and saves it little.
        os.environ.setdefault("LLAMA_KV_ROWS_DISABLE", "1")
    flash = not options.no_flash_attn
    context = _make_context(model, plan, slots, options.cache_type, flash)
    if not context:
        raise LoadError(
            f"llama.cpp could not make a cache of {plan.window:,} tokens: {log.cause()}. "
            "Try a smaller window (--ctx-size), fewer GPU layers or --cache-type fp16."
        )

    device, gpu_bytes = where_it_runs(log.lines)
    decoder = LlamaRunner(model, context, log, all_on_gpu=on_gpu and not device.endswith("layers)"))
    tokenizer = LlamaTokenizer(model)
    runner: Runner = decoder
    if has_encoder:
        start_token = max(0, llama_cpp.llama_model_decoder_start_token(model))
        runner = EncoderDecoder(decoder.encode, decoder, start_token)
    # The first steps page in the weights and record GPU graphs, which no reply should wait for.
    for position in range(min(3, plan.window)):
        runner.forward([Chunk(0, position, [0], 1)])
    runner.truncate(0, 0)
    number_type = llama_cpp.llama_ftype_name(llama_cpp.llama_model_ftype(model)).decode()
    template = llama_cpp.llama_model_chat_template(model, None)
    recurrent = llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model)
    can_draft = not (recurrent or has_encoder)
    can_rewind = can_draft and not llama_cpp.llama_model_n_swa(model)
    info = ModelInfo(
        window=plan.window,
        slots=slots,
        batch_size=plan.batch_size,
        encoder_decoder=has_encoder,
        vocabulary=tokenizer.describe(),
        chat_template=template.decode(errors="replace") if template else None,
        placement=Placement(device, number_type, plan.threads, gpu_bytes),
        can_rewind=can_rewind,
        can_shift=can_rewind and _can_shift(model, context),
        notes=plan.notes + _lock_notes(log),
    )
    kind = f"llama.cpp {llama_cpp.__version__} {device} {options.cache_type} {flash} {plan.window}"
    return Backend(
        info,
        tokenizer,
        runner,
        states=None if has_encoder else LlamaStates(context, decoder, kind),
        shift=decoder.shift if info.can_shift else None,
        can_draft=can_draft,
        crowds=not (flash or on_gpu),
    )


def _read_weights(path: Path, options: LoadOptions, on_progress: OnProgress) -> int | None:
    def report(fraction: float, _user_data: object) -> bool:
        on_progress(Progress("Reading the weights", fraction))
        return True

    params = llama_cpp.llama_model_default_params()
    params.progress_callback = llama_cpp.llama_progress_callback(report)
    params.n_gpu_layers = 0 if options.cpu else options.n_gpu_layers
    no_devices = (ctypes.c_void_p * 1)(None)
    if params.n_gpu_layers == 0:  # With a device in its list, llama.cpp still sends it prompts.
        params.devices = ctypes.addressof(no_devices)
    params.load_mode = {
        (False, False): llama_cpp.LLAMA_LOAD_MODE_AUTO,
        (False, True): llama_cpp.LLAMA_LOAD_MODE_MMAP_MLOCK,
        (True, False): llama_cpp.LLAMA_LOAD_MODE_NONE,
        (True, True): llama_cpp.LLAMA_LOAD_MODE_MLOCK,
    }[options.no_mmap, options.mlock]
    model: int | None = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
    return model


def _make_context(model: int, plan: Plan, slots: int, cache_type: str, flash: bool) -> int | None:
    params = llama_cpp.llama_context_default_params()
    params.n_ctx = plan.window
    # Slots share one cache. An encoder-decoder has one slot, and aborts in a shared cache.
    params.n_seq_max, params.kv_unified = slots, slots > 1
    # An encoder takes its whole input in one batch.
    whole = llama_cpp.llama_model_has_encoder(model)
    params.n_batch = params.n_ubatch = plan.window if whole else plan.batch_size
    params.n_outputs_max = min(params.n_batch, max(slots, SIZES[-1]))
    params.type_k = params.type_v = _CACHE_TYPES[cache_type]
    params.flash_attn_type = (
        llama_cpp.LLAMA_FLASH_ATTN_TYPE_AUTO if flash else llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
    )
    params.n_threads, params.n_threads_batch = plan.threads, plan.threads_batch
    params.swa_full = False
    params.no_perf = True
    context: int | None = llama_cpp.llama_init_from_model(model, params)
    return context


def _can_shift(model: int, context: int) -> bool:
    """llama.cpp would also shift a model with learned positions, whose keys it cannot turn."""
    rotary = llama_cpp.llama_model_rope_type(model) != llama_cpp.LLAMA_ROPE_TYPE_NONE
    return bool(rotary and llama_cpp.llama_memory_can_shift(llama_cpp.llama_get_memory(context)))


def _explain_refusal(path: Path, cause: str) -> str:
    if "unknown" in cause:
        advice = "Update Inglenook, or choose a model of an older family."
    elif "alloc" in cause:
        advice = "Try fewer GPU layers (--n-gpu-layers) or a smaller model."
    else:
        advice = "Download or convert it again."
    return f"llama.cpp {llama_cpp.__version__} could not load {path.name}: {cause}. {advice}"


def _lock_notes(log: NativeLog) -> tuple[str, ...]:
    if any("failed to mlock" in line for line in log.lines):
        return ("The system would not lock the weights in memory. Raise the limit: ulimit -l.",)
    return ()
