"""One request on its way through the engine: its tokens, its text and when it ends."""

import time
from collections.abc import Callable, Iterable

from ..core.errors import InglenookError
from ..core.events import Event, Finished, Reading, StopReason
from ..core.models import ModelInfo
from ..core.pictures import FIRST_PICTURE_TOKEN
from ..core.requests import Request
from .backend import Backend, Logits
from .sampler import Sampler
from .text import TextStream

Emit = Callable[[Event | InglenookError], None]

# Any row of any picture, in a trail.
PICTURE = chr(0x10FFFF)
# With shifting, a model that never ends would otherwise write for ever behind a closed tab.
_LONGEST_REPLY_WINDOWS = 4


class Reply:
    def __init__(self, request: Request, backend: Backend, emit: Emit) -> None:
        info, sampling = backend.info, request.sampling
        info.check(request)
        self.request = request
        # What the model is to see. `trail` is all that it ever saw, a character for each token.
        self.tokens = list(request.prompt[:-1] if request.read_only else request.prompt)
        self.pictures = {picture.key: picture for picture in request.pictures}
        self.trail = as_text(self.tokens)
        self.may_approximate = request.was_cut and sampling.context_shift
        self.cached_tokens = 0
        self.drafted_tokens = 0
        self.cancelled = False
        self.done = False
        self._emit = emit
        self._limit, self._at_limit = _limit(request, info)
        self._end_tokens = info.vocabulary.end_tokens
        self._piece = backend.tokenizer.piece
        self._revealed = {
            backend.tokenizer.encode(text, literal=False)[-1]: text.encode()
            for text in request.reveal
        }
        self._sampler = Sampler(sampling, info.vocabulary.size)
        self._text = TextStream(
            sampling.stop,
            request.thinking,
            drop_first_space=info.vocabulary.space_first
            and (request.new_text or info.encoder_decoder),
        )
        self._drawn: list[int] = []
        self._asked_at = self._first_at = self._last_at = time.perf_counter()

    @property
    def begun(self) -> bool:
        return bool(self._drawn)

    @property
    def tokens_left(self) -> int:
        return self._limit - len(self._drawn)

    def report_reading(self, done: int) -> None:
        if not self.begun:
            self._emit(Reading(done, len(self.tokens)))

    def advance(self, logits: Logits) -> None:
        """Draw the next token, pass on its text, and finish if it is the last."""
        token = self._sampler.sample(logits, self.tokens)
        self.tokens.append(token)
        self.trail += chr(token)
        self._drawn.append(token)
        self._last_at = time.perf_counter()
        if len(self._drawn) == 1:
            self._first_at = self._last_at
        if token in self._end_tokens:
            self.finish(StopReason.END)
            return
        self._say(self._text.feed(self._revealed.get(token) or self._piece(token)))
        if self._text.stopped_by:
            self.finish(StopReason.STOP_STRING)
        elif not self.tokens_left:
            self.finish(self._at_limit)

    def finish(self, reason: StopReason) -> None:
        writing = self._last_at - self._first_at
        self._end(
            Finished(
                reason=reason,
                tokens=tuple(self._drawn),
                prompt_tokens=len(self.request.prompt),
                cached_tokens=self.cached_tokens,
                seed=self._sampler.seed,
                first_token_seconds=self._first_at - self._asked_at,
                tokens_per_second=(len(self._drawn) - 1) / writing if writing else 0.0,
                drafted_tokens=self.drafted_tokens,
            )
        )

    def fail(self, error: InglenookError) -> None:
        self._end(error)

    def _end(self, outcome: Finished | InglenookError) -> None:
        self.done = True
        self._say(self._text.flush())
        self._emit(outcome)

    def _say(self, events: Iterable[Event]) -> None:
        for event in events:
            self._emit(event)


def as_text(tokens: Iterable[int]) -> str:
    """One character for each token, so that `str.find` can search for a run of them."""
    return "".join([chr(token) if token < FIRST_PICTURE_TOKEN else PICTURE for token in tokens])


def _limit(request: Request, info: ModelInfo) -> tuple[int, StopReason]:
    asked = request.sampling.max_new_tokens
    if request.sampling.context_shift and not info.encoder_decoder:
        return asked or _LONGEST_REPLY_WINDOWS * info.window, StopReason.LENGTH
    room = info.room_after(len(request.prompt))
    return (asked, StopReason.LENGTH) if 0 < asked <= room else (room, StopReason.WINDOW)
