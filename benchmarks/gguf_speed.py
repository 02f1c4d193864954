"""GGUF tokens a second through HTTP, beside llama-server from the same source."""

import tempfile
from functools import partial
from pathlib import Path

from .client import chat, user
from .inputs import model_gguf, prose
from .rounds import report, take_turns
from .servers import inglenook, llama_server


def speed(port: int, number: int) -> float:
    return chat(port, [user(prose(number))], max_tokens=64, seed=number).tokens_per_second


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as data,
        inglenook(model_gguf(), 4096, Path(data)) as ours,
        llama_server(model_gguf(), 4096) as peer,
    ):
        turns = {"Inglenook": partial(speed, ours.port), "llama-server": partial(speed, peer.port)}
        report("Prose, tokens a second", take_turns(turns, 30))


if __name__ == "__main__":
    main()
