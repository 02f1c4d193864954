"""One evaluation, from top to bottom: load each model in turn, score the corpus, store the row.

The reference comes first, and its predictions wait on disk. So no two models are in memory at once.
"""

import contextlib
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import CancelledError, InglenookError, InputError, StoreError
from ...core.generation.sampling import Sampling
from ...core.progress import OnProgress, Progress, ignore_progress
from ...core.scoring import ScoreRequest
from ...engine.vocabulary import is_same_vocabulary
from ...store.evaluations import Evaluation, EvaluationStore, ModelResult
from ..models.loading.load_spec import LoadSpec
from ..models.loading.loaded_model import LoadedModel
from ..models.speed import measure_speed
from .chunk_file import ChunkFile
from .locks import mark_running
from .models import EvaluatedModels
from .request import Corpus, EvaluationRequest
from .totals import Totals

# Vocabularies are compared at every token id that is a multiple of this.
_VOCABULARY_STRIDE = 13
_SPEED_SAMPLING = {"max_new_tokens": 16, "temperature": 0}
_OTHER_VOCABULARY = (
    "Its vocabulary is not the reference's, so it has no KL divergence or top-token agreement."
)


@dataclass(frozen=True)
class _VocabularySample:
    size: int
    pieces: Sequence[bytes]


class EvaluationJob:
    """`folder` is for temporary files. `on_progress` may raise CancelledError, to stop the job."""

    def __init__(
        self,
        request: EvaluationRequest,
        corpus: Corpus,
        models: EvaluatedModels,
        store: EvaluationStore,
        folder: Path,
    ) -> None:
        candidates = [*filter(None, [request.reference]), *request.models]
        self._specs = models.specs(candidates, request.chunk_length, corpus.default_chunk_length)
        self.evaluation = Evaluation(uuid.uuid4().hex, time.time(), corpus.name, len(self._specs))
        self._request = request
        self._corpus = corpus
        self._models = models
        self._store = store
        self._folder = folder
        self._on_progress: OnProgress = ignore_progress
        self._reference_notes: list[str] = []
        self._vocabularies: list[_VocabularySample] = []

    def run(self, on_progress: OnProgress) -> Evaluation:
        """A model that fails gets a row with its problem, unless it is the reference or alone."""
        self._on_progress = on_progress
        try:
            with (
                mark_running(self._folder, self.evaluation.id),
                contextlib.closing(ChunkFile(self._folder)) as predictions,
            ):
                for spec in self._specs:
                    results = (*self.evaluation.results, self._result(spec, predictions))
                    self.evaluation = replace(self.evaluation, results=results)
                    self._store.save(self.evaluation)
        except OSError as error:
            raise StoreError(
                f"The evaluation's temporary file in {self._folder} failed: {error.strerror}. "
                "Make room there, or score fewer chunks."
            ) from None
        return self.evaluation

    def _result(self, spec: LoadSpec, predictions: ChunkFile) -> ModelResult:
        file = spec.request.model
        result = ModelResult(
            file.name,
            adapter=spec.adapters[0].path.name if spec.adapters else None,
            is_reference=self._request.reference is not None and not self.evaluation.results,
            quantisation=file.dtype,
        )
        name = f"{file.name} with {result.adapter}" if result.adapter else file.name
        try:
            self._report(f"Loading {name}")
            with self._models.loaded(
                spec, lambda load: self._report(f"Loading {name}: {load.label}")
            ) as model:
                if model.info.encoder_decoder:
                    raise InputError(
                        f"{file.name} is an encoder-decoder model, which does not predict a text "
                        "token by token. Choose a decoder-only model."
                    )
                result = self._with_scores(result, name, model, predictions)
                return self._with_speed_and_memory(result, name, model)
        except InglenookError as error:
            self._report(f"Unloading {name}")  # If Stop caused the error, this raises instead.
            if result.is_reference or len(self._specs) == 1 or isinstance(error, CancelledError):
                raise
            return ModelResult(result.model, result.adapter, problem=str(error))

    def _with_scores(
        self, result: ModelResult, name: str, model: LoadedModel, predictions: ChunkFile
    ) -> ModelResult:
        """A model with the reference's vocabulary scores the very tokens that the reference did."""
        vocabulary, totals, notes = self._vocabulary_number(model), Totals(), list[str]()
        with contextlib.closing(ChunkFile(self._folder)) as own_chunks:
            if predictions.count and vocabulary == self.evaluation.results[0].vocabulary:
                chunks, notes = predictions, self._reference_notes
            else:
                chunks = own_chunks
                if predictions.count:
                    notes.append(_OTHER_VOCABULARY)
                for chunk in self._corpus.chunks(model, self._request.max_chunks, notes):
                    chunks.append(chunk)
                    self._report(f"Tokenizing for {name}: chunk {chunks.count:,}")
                if result.is_reference:
                    self._reference_notes = notes
            for done, (chunk, reference) in enumerate(chunks):
                label = f"Scoring {name}: chunk {done + 1:,} of {chunks.count:,}"
                self._report(label, done / chunks.count)
                score = model.engine.score(ScoreRequest(chunk, result.is_reference, reference))
                totals.add(score)
                if result.is_reference:
                    predictions.append(chunk, score.distributions)
                    predictions.require_room(chunks.count)
        return replace(
            totals.fill_in(result),
            vocabulary=vocabulary,
            chunk_length=model.info.context_length,
            notes=(*notes, *model.notes),
        )

    def _with_speed_and_memory(
        self, result: ModelResult, name: str, model: LoadedModel
    ) -> ModelResult:
        sampling = Sampling().changed(_SPEED_SAMPLING)
        speed = measure_speed(model, sampling, lambda _: self._report(f"Timing {name}", 1.0))
        return replace(
            result,
            prompt_tokens_per_second=speed.prompt_tokens_per_second,
            tokens_per_second=speed.tokens_per_second,
            size_bytes=model.file.size_bytes,
            memory_bytes=sum(memory.needed for memory in model.plan.memories),
            resident_bytes=model.engine.resident_bytes(),
            loader=model.loader,
            device=model.info.placement.device,
        )

    def _vocabulary_number(self, model: LoadedModel) -> int:
        """From 1, in the order in which this evaluation has met them."""
        size = model.info.vocabulary.size
        pieces = model.engine.detokenize(tuple(range(0, size, _VOCABULARY_STRIDE)))
        for number, known in enumerate(self._vocabularies, start=1):
            if is_same_vocabulary((size, known.size), zip(pieces, known.pieces, strict=False)):
                return number
        self._vocabularies.append(_VocabularySample(size, pieces))
        return len(self._vocabularies)

    def _report(self, label: str, share_of_model: float = 0.0) -> None:
        done = len(self.evaluation.results) + share_of_model
        self._on_progress(Progress(label, done / len(self._specs)))
