"""What to evaluate, and the limits on that."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from ...core.errors import InputError
from ...core.scoring import TextChunk
from ..models.loading.loaded_model import LoadedModel

MAX_MODELS = 16
MIN_CHUNK_LENGTH, MAX_CHUNK_LENGTH = 32, 8192


@dataclass(frozen=True)
class Candidate:
    """`model` is a name in the model library, or a path. So is `adapter`, in the loras folder."""

    model: str
    adapter: str = ""
    adapter_scale: float = 1.0


@dataclass(frozen=True)
class EvaluationRequest:
    """A `chunk_length` of 0 is the corpus's default, and a `max_chunks` of 0 is all of them."""

    models: tuple[Candidate, ...]
    reference: Candidate | None = None
    chunk_length: int = 0
    max_chunks: int = 0

    def __post_init__(self) -> None:
        if not self.models:
            raise InputError("Choose one model or more to evaluate.")
        if (count := len({*self.models, self.reference} - {None})) > MAX_MODELS:
            raise InputError(f"An evaluation takes up to {MAX_MODELS} models, not {count}.")
        if self.chunk_length and not MIN_CHUNK_LENGTH <= self.chunk_length <= MAX_CHUNK_LENGTH:
            raise InputError(
                f"The chunk length should be from {MIN_CHUNK_LENGTH} to {MAX_CHUNK_LENGTH:,} "
                f"tokens, not {self.chunk_length:,}."
            )
        if not 0 <= self.max_chunks <= 10**9:
            raise InputError("The number of chunks should be from 0, which is all, to a billion.")


class Corpus(Protocol):
    """The text that models are scored on. Its `name` is stored, so it never quotes a chat."""

    name: str
    default_chunk_length: int

    def chunks(self, model: LoadedModel, limit: int, notes: list[str]) -> Iterator[TextChunk]:
        """At least one, and at most `limit` unless that is 0. Each fits the model's context.

        What the user should know about them is appended to `notes`.
        """

    def close(self) -> None: ...
