"""Bring .venv up to date, then become the app. setup.sh calls this with a suitable Python."""

import os
import signal
import sys
from pathlib import Path

from . import choices
from .commands import SetupError, say
from .engines import Engine, LlamaCpp, Torch
from .environment import claim, records_of
from .libraries import Libraries
from .machine import probe_machine
from .pins import TEST_TOOLS, read_pins, without_marker

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"

Step = Libraries | Engine


def plan() -> tuple[Libraries, list[Engine]]:
    machine = probe_machine()
    lock = ROOT / choices.requirements_file(machine)
    pins = read_pins(lock)
    llama_cpp = LlamaCpp(
        without_marker(pins.pop(LlamaCpp.package)),
        machine,
        index=os.environ.get("INGLENOOK_LLAMA_CPP_INDEX") or choices.LLAMA_CPP_INDEX,
        cmake_args=os.environ.get("CMAKE_ARGS", "").strip(),
        wheels=choices.cache_folder(machine.system, os.environ, Path.home()) / "wheels",
    )
    torch = Torch(
        without_marker(pins.pop(Torch.package)),
        machine,
        index=os.environ.get("INGLENOOK_TORCH_INDEX") or choices.TORCH_INDEX,
        lock=lock,
        sentencepiece=pins.pop("sentencepiece"),
    )
    return Libraries("libraries", list(pins.values())), [torch, llama_cpp]


def finish(steps: list[Step]) -> None:
    records = records_of(VENV)
    venv_runs = Path(sys.prefix).resolve() == VENV.resolve()
    if venv_runs and all(step.is_finished(records) for step in steps):
        return
    with claim(VENV) as environment:
        environment.mend()
        for step in steps:
            if not step.is_finished(records):
                step.run(environment)


def set_up(for_tests: bool) -> None:
    records = records_of(VENV)
    libraries, engines = plan()
    steps: list[Step] = [libraries, *engines]
    if for_tests:
        steps.append(Libraries("tools", list(read_pins(ROOT / TEST_TOOLS).values())))
        records.erase("*.tried")
    finish(steps)
    if for_tests and any(engine.failure(records) for engine in engines):
        raise SystemExit("The tests need both engines.")


def main(purpose: str, *arguments: str) -> None:
    # Either signal must also end the pip that is running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        set_up(for_tests=purpose == "tests")
    except KeyboardInterrupt:
        say("\nSet-up was stopped. Start again to go on from here.")
        raise SystemExit(130) from None
    except SetupError as error:
        raise SystemExit(
            f"Set-up failed: {error}\nCheck the network and the free disk space, then start "
            f"again. The whole log is {records_of(VENV).folder / 'setup.log'}."
        ) from None
    except OSError as error:
        raise SystemExit(
            f"Set-up failed: {error}\nCheck that {ROOT} is a whole checkout that you may "
            "write to, with free disk space, then start again."
        ) from None
    if purpose == "app":
        python = str(VENV / "bin/python")
        os.execv(python, [python, str(ROOT / "server.py"), *arguments])
