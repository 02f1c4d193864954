"""One request on its way through the engine: its tokens, its text and when it ends."""

import time
from collections.abc import Callable

from ..core.errors import InglenookError
from ..core.events import Event, Finished, Reading, StopReason, Text
from ..core.requests import Request
from .backend import Backend, Logits
from .sampler import Sampler
from .text import TextStream

Emit = Callable[[Event | InglenookError], None]


class Reply:
    def __init__(self, request: Request, backend: Backend, emit: Emit) -> None:
        info, sampling = backend.info, request.sampling
        info.check(request)
        self.tokens = list(request.prompt)
        self.cached_tokens = 0
        self.cancelled = False
        self.done = False
        self._emit = emit
        self._prompt_length = len(request.prompt)
        self._room = info.room_after(self._prompt_length)
        self._limit = sampling.max_new_tokens
        self._end_tokens = info.vocabulary.end_tokens
        self._piece = backend.tokenizer.piece
        self._sampler = Sampler(sampling, info.vocabulary.size)
        self._text = TextStream(
            sampling.stop,
            drop_first_space=info.vocabulary.space_first
            and (request.new_text or info.encoder_decoder),
        )
        self._drawn: list[int] = []
        self._asked_at = self._first_at = self._last_at = time.perf_counter()

    def report_reading(self, done: int) -> None:
        self._emit(Reading(done, len(self.tokens)))

    def advance(self, logits: Logits) -> None:
        """Draw the next token, pass on its text, and finish if it is the last."""
        token = self._sampler.sample(logits, self.tokens)
        self.tokens.append(token)
        self._drawn.append(token)
        self._last_at = time.perf_counter()
        if len(self._drawn) == 1:
            self._first_at = self._last_at
        if token in self._end_tokens:
            self.finish(StopReason.END)
            return
        self._say(self._text.feed(self._piece(token)))
        if self._text.stopped:
            self.finish(StopReason.STOP_STRING)
        elif len(self._drawn) == self._limit:
            self.finish(StopReason.LENGTH)
        elif len(self._drawn) == self._room:
            self.finish(StopReason.WINDOW)

    def finish(self, reason: StopReason) -> None:
        writing = self._last_at - self._first_at
        self._end(
            Finished(
                reason=reason,
                tokens=tuple(self._drawn),
                prompt_tokens=self._prompt_length,
                cached_tokens=self.cached_tokens,
                seed=self._sampler.seed,
                first_token_seconds=self._first_at - self._asked_at,
                tokens_per_second=(len(self._drawn) - 1) / writing if writing else 0.0,
            )
        )

    def fail(self, error: InglenookError) -> None:
        self._end(error)

    def _end(self, outcome: Finished | InglenookError) -> None:
        self.done = True
        self._say(self._text.flush())
        self._emit(outcome)

    def _say(self, text: str) -> None:
        if text:
            self._emit(Text(text))
