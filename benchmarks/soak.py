"""Mixed clients, disconnects and model switches, to look for leaks: `soak [MINUTES [MODEL...]]`.

The default models run on the real engines, with random weights. They are so small that the server
handles many requests. The first two take turns as the default, except in the last third, so that
each worker lives long enough for a leak of its own to show. No small model calls tools reliably, so
those calls come from a scripted one, as a remote model.
"""

import asyncio
import importlib
import json
import random
import statistics
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.error import HTTPError

import httpx2
import psutil

from modules.core.model.info import DEFAULT_EMBEDDING_MODEL, DEFAULT_RERANK_MODEL, ModelFormat
from modules.library.catalog.remote import PREFIX
from modules.library.random_models.architectures import ARCHITECTURES
from modules.library.random_models.writer import write_model

from . import servers
from .client import user
from .inputs import model_folder, prose
from .page_user import FailedError, PageUser, install_tools
from .scripted import scripted_server

_PERIODS, _CLIENTS, _PAGE_USERS, _SWITCHES = 6, 4, 2, 16
_CONTEXT_LENGTH, _LONG_FILE_CHARACTERS = 2048, 4000
# After the warm-up, each may grow by so much: a few more threads and files are in use at times.
_ALLOWED = {"MB": 10, "threads": 4, "files": 4, "children": 1}
# The server needs these for each loaded model, and how many are loaded varies.
_THREADS_PER_WORKER, _FILES_PER_WORKER = 4, 3
Usage = tuple[float, ...]


def checked(answer: httpx2.Response) -> httpx2.Response:
    if not answer.is_success:
        raise FailedError(answer.text)
    for line in answer.text.split("\n"):
        if line.startswith("data: {"):
            event = json.loads(line.removeprefix("data: "))
            if problem := event.get("problem") or event.get("response", event).get("error"):
                raise FailedError(problem)
    return answer


@dataclass
class MixedClients:
    """Clients of each API, the chat and the notebook. `outcomes` counts how requests ended."""

    web: httpx2.AsyncClient
    rng: random.Random
    mean_timeout: float
    outcomes: Counter[str] = field(default_factory=Counter)

    async def visit(self) -> None:
        text, streamed = prose(self.rng.randrange(10)), self.rng.random() < 0.7
        asked = {"max_tokens": self.rng.randint(1, 40), "stream": streamed}
        bodies: dict[str, dict[str, object]] = {
            "/v1/chat/completions": {"messages": [user(text)]},
            "/v1/completions": {"prompt": text, "regex": "[a-z ]+"},
            "/v1/messages": {"messages": [user(text)]},
            "/v1/responses": {"input": text, "max_output_tokens": 20},
        }
        route = self.rng.choice([*bodies, "chat", "notebook"])
        try:
            if route in bodies:
                timeout = self.rng.expovariate(1 / self.mean_timeout)
                await asyncio.wait_for(self._call(route, asked | bodies[route]), timeout)
            else:
                await (self._chat if route == "chat" else self._notebook)(text)
            self.outcomes["answered"] += 1
        except TimeoutError:
            self.outcomes["disconnected"] += 1
        except FailedError as error:
            self.outcomes[f"{route}: {error}"] += 1

    async def _chat(self, text: str) -> None:
        chat = (await self._call("/ui/send", {"text": text})).json()
        reply = (await self.web.get(f"/ui/chats/{chat}")).json()["messages"][-1]["id"]
        await self._watch_and_stop(f"/ui/chats/{chat}/{reply}/live", f"/ui/chats/{chat}/stop")

    async def _notebook(self, text: str) -> None:
        made = await self.web.post(
            "/ui/notebooks/import?name=a.txt", content=f"{text} {time.time()}"
        )
        route = f"/ui/notebooks/{checked(made).json()}"
        await self._call(f"{route}/generate", {"revision": 0, "request": {"at": len(text)}})
        await self._watch_and_stop(f"{route}/live", f"{route}/stop")

    async def _watch_and_stop(self, live: str, stop: str) -> None:
        watching = asyncio.create_task(self.web.get(live))
        await asyncio.sleep(self.rng.expovariate(2 / self.mean_timeout))
        await self._call(stop, {})
        checked(await watching)

    async def _call(self, route: str, body: object) -> httpx2.Response:
        return checked(await self.web.post(route, json=body))


def usage_of(process: psutil.Process) -> Usage:
    """In the order of `_ALLOWED`, without what belongs to the process's workers."""
    workers = len(servers.workers(process.pid))
    return (
        process.memory_info().rss / 1e6,
        process.num_threads() - _THREADS_PER_WORKER * workers,
        process.num_fds() - _FILES_PER_WORKER * workers,
        len(process.children()) - workers,
    )


class Soak:
    """`children` has every process that the server was seen to start."""

    def __init__(
        self, server: servers.Running, models: Sequence[str], page: PageUser, minutes: float
    ) -> None:
        self.children: set[psutil.Process] = set()
        self._server, self._models, self._page = psutil.Process(server.pid), models, page
        self._web = httpx2.AsyncClient(base_url=f"http://127.0.0.1:{server.port}", timeout=600)
        self._clients = MixedClients(self._web, random.Random(0), mean_timeout=2)
        self._start, self._period = time.monotonic(), 60 * minutes / _PERIODS
        # The medians of each period, by process.
        self._usage: list[dict[psutil.Process, Usage]] = []

    async def run(self) -> list[str]:
        """Returns the faults."""
        async with self._web:
            await asyncio.gather(
                self._watch(),
                self._switch(),
                *(self._use_the_apis() for _ in range(_CLIENTS)),
                *(self._use_the_page() for _ in range(_PAGE_USERS)),
            )
        print(dict(outcomes := self._clients.outcomes))
        good = {"answered", "disconnected", "switches", *self._page.tasks}
        missing = (f"There were no {each}." for each in good - outcomes.keys())
        return [*(outcomes.keys() - good), *missing, *self._growth()]

    @property
    def _periods_passed(self) -> float:
        return (time.monotonic() - self._start) / self._period

    async def _use_the_apis(self) -> None:
        while self._periods_passed < _PERIODS:
            await self._clients.visit()

    async def _use_the_page(self) -> None:
        while self._periods_passed < _PERIODS:
            outcome, task = self._clients.rng.choice(list(self._page.tasks.items()))
            try:
                await asyncio.to_thread(task)
            except HTTPError as error:
                outcome += f": {error.read()!r}"
            except FailedError as error:
                outcome += f": {error}"
            self._clients.outcomes[outcome] += 1

    async def _switch(self) -> None:
        for number in range(1, _SWITCHES + 1):
            # By the clock, or slow loads would push the last switches into the last third.
            due = number * _PERIODS * 0.6 / _SWITCHES
            await asyncio.sleep((due - self._periods_passed) * self._period)
            model = self._models[number % 2]
            checked(await self._web.post("/ui/load", json={"name": model, "when_busy": "wait"}))
            while (status := (await self._web.get("/ui/status")).json())["switch"]:
                await asyncio.sleep(0.5)
            loaded = (now := status["model"]) and now["details"] and now["name"] == model
            self._clients.outcomes["switches" if loaded else f"Not switched: {status}"] += 1

    async def _watch(self) -> None:
        for number in range(1, _PERIODS + 1):
            samples = defaultdict[psutil.Process, list[Usage]](list)
            while self._periods_passed < number:
                self.children.update(self._server.children(recursive=True))
                for process in (self._server, *servers.workers(self._server.pid)):
                    with suppress(psutil.Error):  # It has just been replaced.
                        usage = usage_of(process)
                        samples[process].append(usage)
                await asyncio.sleep(1)
            medians = {
                process: tuple(map(statistics.median, zip(*each, strict=True)))
                for process, each in samples.items()
            }
            self._usage.append(medians)
            server = zip(medians[self._server], _ALLOWED, strict=True)
            workers = (f"{it[0]:.0f}" for process, it in medians.items() if process != self._server)
            print(
                f"To minute {number * self._period / 60:.1f}:",
                ", ".join(f"{amount:.0f} {what}" for amount, what in server),
                f"(workers: {', '.join(workers)} MB)",
                flush=True,
            )

    def _growth(self) -> Iterator[str]:
        """The server is warm after a third of the time. The workers have only the last third."""
        # Each model may be loaded once, and so may the embedding and the reranking model.
        if (workers := len(servers.workers(self._server.pid))) > len(self._models) + 2:
            yield f"{workers} workers are running, which is more than there are models."
        for process, now in self._usage[-1].items():
            is_server = process == self._server
            name = "The server" if is_server else "A worker"
            warm = self._usage[_PERIODS // 3 if is_server else -2].get(process, now)
            for (what, allowed), before, after in zip(_ALLOWED.items(), warm, now, strict=True):
                if after - before > allowed:
                    yield f"{name}'s {what} grew from {before:.0f} to {after:.0f}."


def _add_models(folder: Path, given: Sequence[str]) -> list[Path]:
    folder.mkdir()
    for path in map(Path, given):
        (folder / path.name).symlink_to(path.absolute())
    if given:
        return [folder / Path(each).name for each in given]
    ggufs = [write_model(each, ModelFormat.GGUF, folder) for each in ARCHITECTURES]
    return [*ggufs, write_model(ARCHITECTURES[0], ModelFormat.TRANSFORMERS, folder)]


def main(minutes: str = "30", *given: str) -> None:
    with TemporaryDirectory() as folder, TemporaryDirectory() as remote_folder:
        install_tools(data := Path(folder))
        models = _add_models(data / "models", given)
        names = [each.name for each in models]
        page = PageUser(names, f"{PREFIX}scripted", _LONG_FILE_CHARACTERS, random.Random(0))
        with ExitStack() as running:
            parrot = importlib.import_module("tests.tools").PARROT
            remote = running.enter_context(scripted_server(Path(remote_folder), **parrot))
            flags = (
                f"--remote=http://127.0.0.1:{remote.port}/v1",
                f"--embedding-model={model_folder(DEFAULT_EMBEDDING_MODEL)}",
                f"--rerank-model={model_folder(DEFAULT_RERANK_MODEL)}",
                # Under so small a cap, the prompt cache is full before the warm-up ends.
                *("--cache-ram=5", "--cache-disk=20", "--max-new-tokens=120"),
            )
            started = servers.inglenook(models[0], _CONTEXT_LENGTH, data, *flags)
            page.port = (server := running.enter_context(started)).port
            soak = Soak(server, names, page, float(minutes))
            faults = asyncio.run(soak.run())
        faults += page.faults_in(data / "inglenook.db", data)
    _, alive = psutil.wait_procs(soak.children, timeout=10)
    faults += [f"{child.cmdline()} outlived the server." for child in alive]
    print(f"The server was seen to start {len(soak.children)} processes.")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
