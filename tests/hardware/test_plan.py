import pytest

from modules.core.settings import LoadOptions
from modules.hardware.llama_report import where_it_runs
from modules.hardware.plan import plan_load, torch_device, torch_number_type


@pytest.mark.parametrize(
    ("asked", "trained", "window", "noted"),
    [
        (0, 131_072, 8192, False),
        (0, 1024, 1024, False),
        (0, None, 8192, False),
        (32_768, 131_072, 32_768, False),
        (4096, 1024, 1024, True),
    ],
)
def test_the_window(asked, trained, window, noted):
    plan = plan_load(LoadOptions(ctx_size=asked), trained, cores=4, on_gpu=False)
    assert (plan.window, bool(plan.notes)) == (window, noted)


def test_prompt_threads_follow_threads_which_follow_the_cores():
    options = [LoadOptions(), LoadOptions(threads=2), LoadOptions(threads_batch=8)]
    plans = [plan_load(each, None, cores=4, on_gpu=False) for each in options]
    assert [(plan.threads, plan.threads_batch) for plan in plans] == [(4, 4), (2, 2), (4, 8)]


def test_the_gpu_is_used_where_there_is_one():
    assert torch_device(cpu_only=False, cuda=True, mps=False) == "cuda"
    assert torch_device(cpu_only=False, cuda=False, mps=True) == "mps"
    assert torch_device(cpu_only=True, cuda=False, mps=True) == "cpu"


@pytest.mark.parametrize(
    ("device", "stored", "bfloat16_works", "billions", "expected"),
    [
        ("cpu", "bfloat16", False, 1, "float32"),
        ("cpu", "bfloat16", True, 1, "bfloat16"),
        ("cpu", "bfloat16", True, 0.4, "float32"),
        ("cpu", "float16", False, 7, "bfloat16"),
        ("cuda", "float16", True, 1, "float16"),
        ("mps", "bfloat16", True, 7, "bfloat16"),
        ("mps", "bfloat16", False, 1, "float32"),
        ("mps", "bfloat16", False, 7, "float16"),
    ],
)
def test_the_number_type_in_16_gb(device, stored, bfloat16_works, billions, expected):
    sizes = {"parameters": billions * 10**9, "free_bytes": 16 * 10**9}
    assert torch_number_type(device, stored, bfloat16_works=bfloat16_works, **sizes) == expected


METAL = """\
llama_prepare_model_devices: using device MTL0 (Apple M2 Pro) (unknown id) - 21845 MiB free
load_tensors: offloaded 33/33 layers to GPU
load_tensors:   CPU_Mapped model buffer size =   281.81 MiB
load_tensors:  MTL0_Mapped model buffer size =  4000.00 MiB
llama_kv_cache:       MTL0 KV buffer size =  1024.00 MiB"""
CUDA = """\
llama_prepare_model_devices: using device CUDA0 (NVIDIA T4) (0000:00:04.0) - 15000 MiB free
load_tensors: offloaded 20/33 layers to GPU
load_tensors:        CUDA0 model buffer size =  2000.00 MiB
sched_reserve:  CUDA_Host compute buffer size =    24.01 MiB"""


@pytest.mark.parametrize(
    ("log", "device", "mebibytes"),
    [
        (METAL, "Apple M2 Pro", 5024),
        (CUDA, "NVIDIA T4 (20 of 33 layers)", 2000),
        (CUDA.replace("20/33", "0/33"), "CPU", 0),
        ("load_tensors:   CPU_Mapped model buffer size =   281.81 MiB", "CPU", 0),
    ],
)
def test_the_place_comes_from_the_log(log, device, mebibytes):
    assert where_it_runs(log.splitlines()) == (device, mebibytes * 2**20)
