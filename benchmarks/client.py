"""One light client for every server, since it shares the cores with what it measures."""

import http.client
import json
import time
import urllib.request
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from .inputs import SAMPLER

Messages = Sequence[Mapping[str, str]]


@dataclass(frozen=True)
class Timed:
    """`arrivals` has the seconds from sending the request to each piece of text."""

    text: str
    tokens: int
    prompt_tokens: int
    arrivals: list[float]

    @property
    def first_token_seconds(self) -> float:
        return self.arrivals[0]

    @property
    def tokens_per_second(self) -> float:
        return (self.tokens - 1) / (self.arrivals[-1] - self.arrivals[0])


def user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def call_page(port: int, route: str, body: object = None) -> Any:
    """One of the routes that the page's scripts use."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/ui/{route}", data, headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


def chat(port: int, messages: Messages, **fields: object) -> Timed:
    body = {"model": "model", "messages": messages, **SAMPLER, **fields}
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        start = time.perf_counter()
        headers = {"Content-Type": "application/json"}
        connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
        response = connection.getresponse()
        if response.status != 200:
            raise RuntimeError(response.read().decode())
        lines = [(time.perf_counter() - start, line) for line in response]
    chunks = [(at, json.loads(line[6:])) for at, line in lines if line.startswith(b"data: {")]
    pieces = [
        (at, text)
        for at, chunk in chunks
        for choice in chunk["choices"]
        if (text := choice["delta"].get("content"))
    ]
    usage = chunks[-1][1]["usage"]
    return Timed(
        "".join(text for _, text in pieces),
        usage["completion_tokens"],
        usage["prompt_tokens"],
        [at for at, _ in pieces],
    )
