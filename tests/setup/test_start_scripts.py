"""The start scripts, really run with a real pip, against stand-in packages."""

import json
import os
import shutil
import signal
import socket
import sys
import time

import pytest


def start_compiling(checkout):
    checkout.hold.touch()
    child = checkout.spawn()
    while not checkout.compiles:
        assert child.poll() is None, child.stderr.read()
        time.sleep(0.05)
    return child


def wait_for_line(child, text):
    assert any(text in line for line in child.stderr)


def test_a_first_start_installs_and_a_second_does_nothing_even_when_moved(fresh):
    fresh.publish_prebuilt()
    (fresh.cwd / "scripts.py").write_text("raise SystemExit('not ours')")
    (fresh.cwd / "pip.py").write_text("raise SystemExit('not pip')")
    arguments = ["run", "--model", "my model.gguf", "", "*", "$HOME"]
    app = fresh.start(*arguments, stdin="a piped prompt")
    assert (app["kindling"], app["torch"], app["llama_cpp"]) == ("usual", "usual", "prebuilt")
    assert (app["arguments"], app["stdin"]) == (arguments, "a piped prompt")
    assert (app["cwd"], app["prefix"]) == (str(fresh.cwd), str(fresh.root / ".venv"))
    assert "Installing" in app["said"]
    assert fresh.compiles == []

    shutil.rmtree(fresh.base / "indexes")
    fresh.root = fresh.root.rename(fresh.base / "moved here")
    log = (fresh.records / "setup.log").read_text()
    app = fresh.start(script="start_macos.sh")
    assert (app["said"], app["prefix"]) == ("", str(fresh.root / ".venv"))
    assert (fresh.records / "setup.log").read_text() == log
    assert fresh.run(APP_STATUS="7").returncode == 7


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform != "linux", reason="other systems have one torch build")
def test_without_a_gpu_torch_is_the_cpu_build(checkout):
    checkout.publish_prebuilt()
    shutil.rmtree(checkout.base / "indexes/usual/torch")
    checkout.publish("usual", "torch", "ORIGIN = 'with CUDA'")
    assert checkout.start()["torch"] is None
    checkout.publish("maker/cpu", "torch")
    assert checkout.start("--repair=transformers")["torch"] == "maker/cpu"


@pytest.mark.thorough
def test_engines_that_the_user_installed_are_adopted(checkout):
    checkout.publish_prebuilt()
    checkout.start()
    shutil.rmtree(checkout.records)
    shutil.rmtree(checkout.base / "indexes")
    (checkout.packages / "llama_cpp.py").write_text("ORIGIN = 'my own build'")
    assert checkout.start()["llama_cpp"] == "my own build"


@pytest.mark.thorough
def test_a_changed_pin_is_installed_and_a_failed_install_is_tried_again(checkout):
    checkout.publish_prebuilt()
    checkout.start()
    checkout.pin("kindling==2.0")
    failed = checkout.run()
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "kindling==2.0" in failed.stderr
    assert "Traceback" not in failed.stderr
    checkout.publish("usual", "kindling", "ORIGIN = 'newer'", version="2.0")
    app = checkout.start()
    assert app["kindling"] == "newer"
    assert "llama" not in app["said"]


@pytest.mark.thorough
def test_with_the_index_unreachable_it_compiles_once_for_all_checkouts(checkout):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        index = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        assert checkout.start(INGLENOOK_LLAMA_CPP_INDEX=index)["llama_cpp"] == "compiled"
    assert "Retrying" not in (checkout.records / "setup.log").read_text()
    shutil.rmtree(checkout.root / ".venv")
    assert checkout.start()["llama_cpp"] == "compiled"
    assert len(checkout.compiles) == 1


@pytest.mark.thorough
def test_a_prebuilt_wheel_that_crashes_on_import_gives_way_to_a_compile(checkout):
    checkout.publish_prebuilt("import os; os.kill(os.getpid(), 9)")
    app = checkout.start()
    assert app["llama_cpp"] == "compiled"
    assert "ended by a signal" in app["said"]


@pytest.mark.thorough
def test_cmake_args_force_a_compile_that_later_starts_keep(checkout):
    checkout.publish_prebuilt()
    checkout.start()
    assert checkout.start(CMAKE_ARGS="-DGGML_VULKAN=on")["llama_cpp"] == "compiled"
    assert checkout.start(CMAKE_ARGS="-DGGML_VULKAN=on")["said"] == ""
    assert checkout.start()["said"] == ""
    assert checkout.start(CMAKE_ARGS="-DBROKEN")["llama_cpp"] is None
    assert checkout.start()["llama_cpp"] == "prebuilt"
    assert checkout.compiles == ["-DGGML_VULKAN=on", "-DBROKEN"]


@pytest.mark.thorough
def test_repair_replaces_both_engines_and_keeps_them_if_it_cannot(checkout):
    checkout.start()
    for module in ("llama_cpp", "torch"):
        (checkout.packages / f"{module}.py").write_text("ORIGIN = 'subtly broken'")
    app = checkout.start("--repair")
    assert (app["torch"], app["llama_cpp"], len(checkout.compiles)) == ("usual", "compiled", 2)
    checkout.publish_prebuilt("raise ImportError('it is for another machine')")
    app = checkout.start("--repair=llama.cpp", NO_COMPILER="1")
    assert app["llama_cpp"] == "compiled"
    assert "stays as it is" in app["said"]


@pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's driver is for Linux")
def test_with_only_nvidias_driver_llama_cpp_borrows_the_runtime_of_torch(checkout):
    checkout.program("nvidia-smi", '[ $# = 0 ] && echo "CUDA Version: 13.0" || echo 8.9')
    shutil.rmtree(checkout.base / "indexes/usual/torch")
    checkout.publish("usual", "torch", "ORIGIN = 'with CUDA'; GPUS = 1")
    for folder in ("nvidia/cu13/lib", "llama_cpp/lib"):
        (checkout.packages / folder).mkdir(parents=True)
    (checkout.packages / "nvidia/cu13/lib/libcudart.so.13").write_text("the runtime")
    needs_runtime = "ORIGIN = open(__file__[:-3] + '/lib/libcudart.so.13').read(); GPUS = 1"
    checkout.publish("maker/cu130", "llama-cpp-python", needs_runtime)
    app = checkout.start()
    assert (app["torch"], app["llama_cpp"]) == ("with CUDA", "the runtime")
    assert "CPU" not in app["said"]


@pytest.mark.thorough
def test_a_truncated_wheel_in_the_cache_is_compiled_again(checkout):
    checkout.start()
    (wheel,) = checkout.base.glob("the cache/wheels/*/*.whl")
    wheel.write_bytes(wheel.read_bytes()[:100])
    shutil.rmtree(checkout.records)
    (checkout.packages / "llama_cpp.py").unlink()
    assert checkout.start()["llama_cpp"] == "compiled"
    assert len(checkout.compiles) == 2


@pytest.mark.thorough
def test_a_failed_engine_is_explained_and_tried_again_only_on_request(checkout):
    app = checkout.start(NO_COMPILER="1")
    failed = checkout.records / "llama_cpp.failed"
    reason = failed.read_text()
    assert (app["torch"], app["llama_cpp"]) == ("usual", None)
    assert "error: no such instruction" in reason
    assert "--repair=llama.cpp" in reason
    assert reason in app["said"]

    assert checkout.start()["said"] == ""
    assert len(checkout.compiles) == 1
    app = checkout.start("--repair=llama.cpp", "--cpu")
    assert (app["llama_cpp"], app["arguments"]) == ("compiled", ["--cpu"])
    assert not failed.exists()


@pytest.mark.thorough
def test_without_torch_the_app_starts_but_the_tests_do_not(checkout):
    checkout.publish_prebuilt()
    checkout.publish("usual", "torch", "raise ImportError('libtorch.so is missing')", "1.0+cpu")
    app = checkout.start()
    assert (app["torch"], app["llama_cpp"]) == (None, "prebuilt")
    assert "libtorch.so is missing" in (checkout.records / "torch.failed").read_text()
    tests = checkout.run(script="test.sh")
    assert tests.returncode == 1
    assert "The tests need every engine." in tests.stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.thorough
def test_an_interrupted_compile_is_not_a_failure(checkout, how):
    child = start_compiling(checkout)
    os.killpg(child.pid, how)
    _, said = child.communicate()
    assert child.returncode == (130 if how == signal.SIGINT else -how)
    assert "Traceback" not in said
    checkout.hold.unlink()
    assert checkout.start()["llama_cpp"] == "compiled"


@pytest.mark.thorough
def test_a_long_compile_shows_progress_and_a_second_start_waits_for_it(checkout):
    first = start_compiling(checkout)
    second = checkout.spawn()
    wait_for_line(second, "Waiting for another start")
    wait_for_line(first, "Building ggml.c")
    checkout.hold.unlink()
    for child in (first, second):
        assert json.loads(child.communicate()[0])["llama_cpp"] == "compiled"
    assert len(checkout.compiles) == 1


@pytest.mark.thorough
def test_a_venv_interrupted_while_installing_pip_and_a_library_is_repaired(checkout):
    checkout.publish_prebuilt()
    (checkout.packages / "pip/__main__.py").unlink()
    next(checkout.packages.glob("pip-*.dist-info/INSTALLER")).unlink()
    half = checkout.packages / "kindling-1.0.dist-info"
    half.mkdir()
    (half / "METADATA").write_text("Metadata-Version: 2.1\nName: kindling\nVersion: 1.0\n")
    assert checkout.start()["kindling"] == "usual"


@pytest.mark.thorough
def test_a_venv_whose_python_is_gone_is_made_again(checkout):
    checkout.publish_prebuilt()
    checkout.start()
    python = checkout.root / ".venv/bin/python"
    python.unlink()
    python.symlink_to(checkout.base / "uninstalled")
    app = checkout.start()
    assert (app["kindling"], app["torch"], app["llama_cpp"]) == ("usual", "usual", "prebuilt")


@pytest.mark.parametrize(
    ("python", "chosen", "advice"),
    [
        ("exit 1", "", "needs Python 3.11 to 3.14"),
        ("echo 3.12 x86_64; exit 3", "", "apt install python3.12-venv"),
        ("exit 1", "python3", "INGLENOOK_PYTHON is 'python3'"),
    ],
)
def test_without_a_suitable_python_it_says_what_to_install(fresh, python, chosen, advice):
    for name in ("python3", "python3.11", "python3.12", "python3.13", "python3.14"):
        fresh.program(name, python)
    result = fresh.run(INGLENOOK_PYTHON=chosen)
    assert (result.returncode, result.stdout) == (1, "")
    assert advice in result.stderr
    assert not (fresh.root / ".venv").exists()
