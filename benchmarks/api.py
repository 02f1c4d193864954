"""What the HTTP layer costs, and how it bears a crowd."""

import asyncio
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from modules.core.events import Text
from modules.core.messages import Message, Role
from modules.core.sampling import Sampling

from .client import chat, user
from .crowd import Crowd, Errand, is_at_rest, signed_errands, solo_errands
from .inputs import SAMPLER, model_gguf
from .rounds import choose_rows, report, spread, take_turns
from .scripted import scripted_server, scripted_services
from .servers import inglenook


def overhead() -> None:
    with (
        TemporaryDirectory() as one,
        TemporaryDirectory() as other,
        scripted_server(Path(one)) as server,
        scripted_services(Path(other)) as services,
    ):

        def direct(number: int) -> float:
            start, sampling = (
                time.perf_counter(),
                Sampling().changed(SAMPLER | {"max_new_tokens": 2}),
            )
            stream = services.models.ready().answer([Message(Role.USER, f"{number}?")], sampling)
            waits = [time.perf_counter() - start for event in stream if isinstance(event, Text)]
            return 1000 * waits[0]

        def through_http(number: int) -> float:
            return 1000 * chat(server.port, [user(f"{number}?")], max_tokens=2).first_token_seconds

        samples = take_turns({"through HTTP": through_http, "direct": direct}, 200)
        report("First token, ms", samples)
        print("  added:", spread([a - b for a, b in zip(*samples.values(), strict=True)]))
        long = [chat(server.port, [user(f"{n}!")], max_tokens=1000) for n in range(9)]
        print("Tokens a second, each its own event:", spread([r.tokens_per_second for r in long]))


def crowd() -> None:
    with TemporaryDirectory() as data, scripted_server(Path(data)) as server:
        _crowd("Scripted", server.port, solo_errands(server.port, 200))
    with TemporaryDirectory() as data, inglenook(model_gguf(), 4096, Path(data)) as server:
        _crowd("llama.cpp", server.port, signed_errands(200))


def _crowd(title: str, port: int, errands: Sequence[Errand]) -> None:
    asyncio.run((many := Crowd(port, errands)).run(clients=64, seconds=120))
    time.sleep(1)
    print(f"{title}: {dict(many.outcomes)}. At rest afterwards: {is_at_rest(port)}.")
    usual, worst = statistics.median(many.page_waits), max(many.page_waits)
    print(f"  The page and its list of chats: {usual:.2f} s, {worst:.2f} s at worst")


if __name__ == "__main__":
    choose_rows(overhead=overhead, crowd=crowd)
