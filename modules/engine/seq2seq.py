"""Makes an encoder-decoder model look like any other to the scheduler."""

from collections.abc import Callable, Sequence

import numpy as np

from .backend import Chunk, Logits, Runner, nothing


class EncoderDecoder:
    """A Runner with one slot, which holds the prompt and then the reply.

    An encoder reads both ways, so it must see the whole prompt at once and no prefix can be
    reused. The prompt is gathered until logits are first wanted; what follows is the decoder's.
    """

    def __init__(
        self, encode: Callable[[Sequence[int]], None], decoder: Runner, start_token: int
    ) -> None:
        self._encode = encode
        self._decoder = decoder
        self._start_token = start_token
        self._prompt: list[int] = []
        self._decoded = 0

    def forward(self, chunks: Sequence[Chunk], meanwhile: Callable[[], None] = nothing) -> Logits:
        meanwhile()
        (chunk,) = chunks
        tokens = chunk.tokens
        if not self._decoded:
            self._prompt += tokens
            if not chunk.logits_wanted:
                return np.empty((0, 0), np.float32)
            self._encode(self._prompt)
            tokens = [self._start_token]
        rows = self._decoder.forward([Chunk(0, self._decoded, tokens, chunk.logits_wanted)])
        self._decoded += len(tokens)
        return rows

    def truncate(self, slot: int, length: int) -> int:
        self._prompt, self._decoded = [], 0
        return self._decoder.truncate(slot, 0)
