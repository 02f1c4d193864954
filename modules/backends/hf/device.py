"""Asking torch what this machine can do, and what a loaded model took."""

import psutil
import torch
from transformers import PreTrainedModel

from ...core.models import Placement
from ...hardware.cores import cpu_has_bfloat16


def free_bytes(device: str) -> int:
    if device == "cuda":
        return sum(torch.cuda.mem_get_info(n)[0] for n in range(torch.cuda.device_count()))
    return psutil.virtual_memory().available


def bfloat16_works(device: str) -> bool:
    """Whether the hardware itself computes in it."""
    if device == "cpu":
        return cpu_has_bfloat16()
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    try:
        ones = torch.ones(2, 2, dtype=torch.bfloat16, device=device)
        return float((ones @ ones).sum()) == 8
    except (RuntimeError, TypeError):
        return False


def placement(model: PreTrainedModel) -> Placement:
    devices = {parameter.device for parameter in model.parameters()}
    names, gpu_bytes = [], 0
    for device in sorted(devices, key=str, reverse=True):
        if device.type == "cuda":
            names.append(torch.cuda.get_device_name(device))
            gpu_bytes += torch.cuda.memory_reserved(device)
        elif device.type == "mps":
            names.append("Apple GPU (MPS)")
            gpu_bytes += torch.mps.driver_allocated_memory()
        else:  # Layers that accelerate keeps in ordinary memory show as "meta".
            names.append("CPU")
    number_type = str(model.dtype).removeprefix("torch.")
    return Placement(" + ".join(names), number_type, torch.get_num_threads(), gpu_bytes)
