"""Many clients at once, of whom some hang up, and a check of every reply."""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx2

from .client import user


@dataclass(frozen=True)
class Errand:
    """A request, and the reply that it must get."""

    body: Mapping[str, Any]
    reply: str


@dataclass
class Crowd:
    """`outcomes` counts how requests ended. `page_waits` are the seconds that the page took."""

    port: int
    errands: Sequence[Errand]
    outcomes: Counter[str] = field(default_factory=Counter)
    page_waits: list[float] = field(default_factory=list)

    async def run(self, clients: int, seconds: float) -> None:
        end, limits = time.monotonic() + seconds, httpx2.Limits(max_connections=None)
        url = f"http://127.0.0.1:{self.port}"
        async with httpx2.AsyncClient(base_url=url, timeout=600, limits=limits) as web:
            visits = (self._client(web, number, end) for number in range(clients))
            await asyncio.gather(self._page(web, end), *visits)

    async def _client(self, web: httpx2.AsyncClient, number: int, end: float) -> None:
        luck = random.Random(number)
        while time.monotonic() < end:
            patience = luck.expovariate(1) if number % 3 == 0 else None
            try:
                async with asyncio.timeout(patience):
                    outcome = await self._ask(web, luck.choice(self.errands), luck.random() < 0.7)
            except TimeoutError:
                outcome = "hung up"
            self.outcomes[outcome] += 1
            if outcome == "429":
                await asyncio.sleep(1)

    async def _ask(self, web: httpx2.AsyncClient, errand: Errand, streamed: bool) -> str:
        answer = await web.post("/v1/chat/completions", json={**errand.body, "stream": streamed})
        if not answer.is_success:
            return str(answer.status_code)
        if streamed:
            lines = (line[6:] for line in answer.text.split("\n") if line.startswith("data: {"))
            parts = [
                each["delta"] for line in lines for each in json.loads(line).get("choices", ())
            ]
        else:
            parts = [answer.json()["choices"][0]["message"]]
        return "right" if "".join(p.get("content", "") for p in parts) == errand.reply else "WRONG"

    async def _page(self, web: httpx2.AsyncClient, end: float) -> None:
        while (start := time.monotonic()) < end:
            for path in ("/", "/ui/chats"):
                (await web.get(path)).raise_for_status()
            self.page_waits.append(time.monotonic() - start)
            await asyncio.sleep(1)


def solo_errands(port: int, count: int) -> list[Errand]:
    """For the scripted back end, whose every letter depends on all that is in its cache."""
    bodies = [
        {
            "messages": [user(f"Client {n} " * (1 + n % 9))],
            "seed": n,
            "max_tokens": 20 + 7 * (n % 20),
        }
        for n in range(count)
    ]
    url = f"http://127.0.0.1:{port}/v1/chat/completions"
    replies = (httpx2.post(url, json=body).json()["choices"][0]["message"] for body in bodies)
    return [Errand(body, reply["content"]) for body, reply in zip(bodies, replies, strict=True)]


def signed_errands(count: int) -> list[Errand]:
    """For a real model, whose arithmetic differs in a batch. A grammar fixes each reply."""
    texts = [f"I am number {n}, and no other" for n in range(count)]
    return [Errand({"messages": [user(f"Say: {text}")], "regex": text}, text) for text in texts]


def is_at_rest(port: int) -> bool:
    metrics = httpx2.get(f"http://127.0.0.1:{port}/metrics").text
    return "inglenook_replies_running 0.0" in metrics
