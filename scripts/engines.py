"""The steps that install an engine. A failure is recorded, and the app starts without it."""

import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from . import choices
from .choices import Compiled, Prebuilt
from .commands import SetupError, say
from .environment import PYTHON, Environment, Records
from .machine import Machine, Nvidia, probe_nvidia


@dataclass(frozen=True)
class Engine(ABC):
    module: ClassVar[str]
    package: ClassVar[str]
    runs: ClassVar[str]

    pin: str
    machine: Machine

    @property
    @abstractmethod
    def _stamp(self) -> str:
        """All that the install depends on, a line each."""

    @abstractmethod
    def _install(self, environment: Environment) -> None:
        """Leave an engine that imports, or raise SetupError."""

    def is_finished(self, records: Records) -> bool:
        if self.failure(records):
            return records.read(f"{self.module}.tried") == self._stamp
        # A prefix is enough: an option that was given once holds on later starts without it.
        return records.read(f"{self.module}.installed").startswith(self._stamp)

    def failure(self, records: Records) -> str:
        return records.read(f"{self.module}.failed").strip()

    def run(self, environment: Environment) -> None:
        records = environment.records
        try:
            self._install(environment)
        except SetupError as error:
            # A copy that is left behind could crash the app's worker instead of saying why.
            with suppress(SetupError):
                environment.remove(self.package)
            records.erase(f"{self.module}.installed")
            records.write(f"{self.module}.tried", "" if error.passing else self._stamp)
            # The app reads this file, and repeats the reason on later starts.
            records.write(
                f"{self.module}.failed",
                f"{self.package} could not be installed, so {self.runs} will not load. {error} "
                f"To try again, delete {records.folder / self.module}.failed and start again.\n",
            )
            say(self.failure(records))
        else:
            records.write(f"{self.module}.installed", self._stamp)
            records.erase(f"{self.module}.failed", f"{self.module}.tried")

    def _prove(self, environment: Environment) -> None:
        """Import the pinned version in a child, where a bad native library can do no harm."""
        environment.python(
            "-c",
            f"import importlib.metadata, {self.module}; "
            f"found = importlib.metadata.version({self.package!r}).partition('+')[0]; "
            f"assert found == {self.pin.partition('==')[2]!r}, found",
        )

    def _is_present(self, environment: Environment) -> bool:
        try:
            self._prove(environment)
        except SetupError:
            return False
        return True

    def _fetch(self, environment: Environment, index: str, variant: str, *options: str) -> None:
        say(f"Installing {self.pin}" + (f", the {variant} build" if variant else ""))
        if variant:
            # There is another source to try, so a silent index gets no long wait.
            options += ("--index-url", f"{index}/{variant}", "--retries", "0", "--timeout", "15")
        environment.remove(self.package)
        environment.pip("install", "--only-binary", ":all:", *options, self.pin)
        self._prove(environment)


@dataclass(frozen=True)
class Torch(Engine):
    module = package = "torch"
    runs = "transformers models"

    index: str
    lock: Path
    # Only this engine needs it, and like torch it has no wheel for Intel Macs.
    sentencepiece: str

    @property
    def _stamp(self) -> str:
        return _lines(PYTHON, self.pin, self.sentencepiece, choices.torch_obstacle(self.machine))

    def _install(self, environment: Environment) -> None:
        if obstacle := choices.torch_obstacle(self.machine):
            raise SetupError(obstacle)
        try:
            environment.pip("install", "--no-deps", self.sentencepiece)
            if not self._is_present(environment):
                self._fetch_best(environment)
        except SetupError as error:
            log = environment.commands.log
            raise SetupError(
                f"The cause: {error}. The whole log is {log}.", passing=error.passing
            ) from error

    def _fetch_best(self, environment: Environment) -> None:
        for source in choices.torch_sources(self.machine, probe_nvidia()):
            try:
                # With its dependencies: a CUDA build names its own, which no lock can list.
                self._fetch(environment, self.index, source.variant, "-c", str(self.lock))
                return
            except SetupError as error:
                last = error
                say(f"  That did not work: {error}")
        raise last


@dataclass(frozen=True)
class LlamaCpp(Engine):
    module = "llama_cpp"
    package = "llama-cpp-python"
    runs = "GGUF models"

    index: str
    cmake_args: str
    wheels: Path

    @property
    def _stamp(self) -> str:
        return _lines(PYTHON, self.pin, choices.processor(self.machine), self.cmake_args)

    def _install(self, environment: Environment) -> None:
        # Adopt a copy that the user installed. One of ours is here only because it is stale.
        ours = environment.records.read(f"{self.module}.installed")
        if not ours and not self.cmake_args and self._is_present(environment):
            return
        # If this start is cut short, the next must neither trust nor adopt what it left.
        environment.records.write(f"{self.module}.installed", "unfinished\n")
        nvidia = probe_nvidia()
        for source in choices.llama_cpp_sources(self.machine, nvidia, self.cmake_args):
            try:
                if isinstance(source, Prebuilt):
                    self._fetch(environment, self.index, source.variant, "--no-deps")
                else:
                    self._compile_once(environment, source, nvidia)
            except SetupError as error:
                last = error
                say(f"  That did not work: {error}")
                continue
            if nvidia and source in (Prebuilt("cpu"), Compiled()):
                say("  GGUF models will run on the CPU. docs/install.md says how to use the GPU.")
            return
        tools = "xcode-select --install" if self.machine.macos else "apt install build-essential"
        raise SetupError(
            f"The cause: {last}. Compiling it needs a network and a C++ compiler (`{tools}`). "
            f"The whole log is {environment.commands.log}.",
            passing=last.passing,
        )

    def _compile_once(
        self, environment: Environment, source: Compiled, nvidia: Nvidia | None
    ) -> None:
        folder = self.wheels / choices.build_key(self.pin, self.machine, nvidia, source.cmake_args)
        for wheel in folder.glob("*.whl"):
            say(f"Installing {self.pin}, as compiled earlier")
            with suppress(SetupError):
                self._install_wheel(environment, wheel)
                return
            say("  That wheel no longer works.")
            wheel.unlink(missing_ok=True)
        say(f"Compiling {self.pin}. This happens once, and takes about 12 minutes on two cores")
        with tempfile.TemporaryDirectory() as scratch:
            # pip's own wheel cache knows nothing of the CPU or of CMAKE_ARGS.
            fresh = ["--no-cache-dir", "--no-binary", self.package]
            environment.pip(
                *["wheel", "--verbose", "--no-deps", *fresh, "--wheel-dir", scratch, self.pin],
                variables={"CMAKE_ARGS": source.cmake_args},
            )
            (wheel,) = Path(scratch).glob("*.whl")
            _keep(wheel, folder)
            self._install_wheel(environment, wheel)

    def _install_wheel(self, environment: Environment, wheel: Path) -> None:
        environment.pip("install", "--no-deps", "--no-index", "--force-reinstall", wheel)
        self._prove(environment)


def _lines(*facts: str | None) -> str:
    return "".join(f"{fact}\n" for fact in facts if fact)


def _keep(wheel: Path, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        Path(shutil.copy(wheel, folder / f"{os.getpid()}.part")).replace(folder / wheel.name)
    except OSError as error:
        say(f"  The wheel could not be kept for next time: {error}")
