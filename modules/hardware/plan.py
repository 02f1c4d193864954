"""The choices behind a load, as pure functions of the machine, the model and the user's options."""

from dataclasses import dataclass

from ..core.settings import LoadOptions

# Trained windows reach a million tokens, and a cache costs memory by its length.
AUTOMATIC_WINDOW = 8192
# Stop takes effect between batches, so a batch is the smallest that keeps the device at speed.
CPU_BATCH = 128
GPU_BATCH = 512


@dataclass(frozen=True)
class Plan:
    window: int
    batch_size: int
    slots: int
    threads: int
    threads_batch: int
    notes: tuple[str, ...]


def plan_load(options: LoadOptions, trained_window: int | None, cores: int, on_gpu: bool) -> Plan:
    window = options.ctx_size or min(trained_window or AUTOMATIC_WINDOW, AUTOMATIC_WINDOW)
    notes: tuple[str, ...] = ()
    if trained_window and window > trained_window:
        notes = (f"The window is {trained_window:,} tokens, the most that this model can use.",)
        window = trained_window
    threads = options.threads or cores
    batch_size = min(window, options.batch_size or (GPU_BATCH if on_gpu else CPU_BATCH))
    return Plan(
        window=window,
        batch_size=batch_size,
        slots=min(options.parallel, batch_size),
        threads=threads,
        threads_batch=options.threads_batch or threads,
        notes=notes,
    )


def torch_device(*, cpu_only: bool, cuda: bool, mps: bool) -> str:
    if cpu_only:
        return "cpu"
    return "cuda" if cuda else "mps" if mps else "cpu"


def torch_number_type(
    device: str, stored: str, *, bfloat16_works: bool, parameters: int, free_bytes: int
) -> str:
    """The type to compute in, for weights stored as `stored`."""
    if device == "cpu":
        # Most CPUs emulate the 16-bit types, at half the speed or less. A small model is quick
        # enough in float32, where a long reply does not drift with how it was batched.
        if bfloat16_works and parameters >= 10**9:
            return "bfloat16"
        return "float32" if 4 * parameters < 0.7 * free_bytes else "bfloat16"
    if stored == "float16":
        return stored
    if bfloat16_works:
        return "bfloat16"
    # Weights trained in a wider range can overflow float16, so it is the last resort.
    return "float32" if 4 * parameters < 0.7 * free_bytes else "float16"
