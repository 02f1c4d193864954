"""The worker's threads. One owns the model, and one only reads the parent's commands.

Whatever else takes time has threads of its own, so a cancel is read at once, and the parent can
always send: one thread prepares requests in their order of arrival, and a few tokenize.
"""

import contextlib
import os
import queue
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn

from ..core.errors import InglenookError, InputError
from ..core.generation.events import Event, Finished, HookFailure
from ..core.generation.requests import Request
from ..core.heap import release_free_heap
from ..core.model.info import ModelInfo
from ..core.progress import OnProgress
from ..core.scoring import ScoreRequest
from ..core.speech import ClipTranscript
from ..core.training.job import TrainingJob
from ..engine.backend import Backend
from ..engine.scheduler import Scheduler
from ..engine.scoring import score
from ..engine.sequence import Sequence
from ..engine.trainer import Trainer
from .event_buffer import EventBuffer
from .model_loading import WorkerModel, load_auxiliary, open_trainer, probe_backend, self_test
from .tokenizing import WorkerTokenizer
from .wire import (
    UNASKED,
    AuxiliaryLoaded,
    AuxiliaryTask,
    Cancel,
    Command,
    ContextResized,
    Detokenize,
    Detokenized,
    Embed,
    Embedded,
    EncodeImage,
    Failure,
    Forget,
    Load,
    LoadAuxiliary,
    OpenTrainer,
    ProbeBackend,
    Rerank,
    Reranked,
    Response,
    SelfTest,
    SetAdapters,
    StopTraining,
    Tokenize,
    Tokenized,
    Transcribe,
    Wire,
)

# Long enough that a client's next request usually comes first.
_SAVE_AFTER_SECONDS = 2.0
# Autotuning cannot be interrupted, so it waits until the user has probably left.
AUTOTUNE_AFTER_SECONDS = 20.0
_STEP_GRACE_SECONDS = 2.0
_EXIT_TIMEOUT_SECONDS = 20.0
# More than one, so that a short prompt does not wait for a long one.
_TOKENIZER_THREADS = 4

# The commands that the model's thread runs and answers with one response.
_ModelCommand = (
    ProbeBackend
    | SelfTest
    | Load
    | SetAdapters
    | LoadAuxiliary
    | AuxiliaryTask
    | OpenTrainer
    | TrainingJob
)


class Worker:
    """Holds one model until the parent closes the socket.

    Any exception but an InglenookError ends the process, since the KV cache can no longer be
    trusted. The parent reports the last line of the traceback and starts a new worker.
    """

    _model: WorkerModel
    _backend: Backend
    _scheduler: Scheduler
    _tokenizer: WorkerTokenizer
    _trainer: Trainer

    def __init__(self, wire: Wire[Response, Command]) -> None:
        self._wire = wire
        self._tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._task_added = threading.Event()
        self._request_thread = ThreadPoolExecutor(1)
        self._tokenizer_threads = ThreadPoolExecutor(_TOKENIZER_THREADS)
        self._events = EventBuffer(wire)
        self._sequences: dict[int, Sequence] = {}
        self._auxiliary: Any = None
        self._has_generated = False
        self._loaded = False
        self._exiting = threading.Event()
        self._stop_training = threading.Event()

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        with _exit_on_error():
            while not self._loaded:
                self._tasks.get()()
            while True:
                self._run_until_idle()
                self._idle()

    def _answer(self, call_id: int, work: Callable[[], Response]) -> None:
        try:
            response = work()
        except InglenookError as error:
            response = Failure.of(error)
        self._wire.send(call_id, response)

    def _run_command(self, call_id: int, command: _ModelCommand) -> Response:
        on_progress = partial(self._wire.send, call_id)
        match command:
            case ProbeBackend():
                return probe_backend(command)
            case SelfTest():
                return self_test(command)
            case Load():
                return self._load(command, on_progress)
            case SetAdapters():
                self._set_adapters(command)
                return self._backend.info
            case LoadAuxiliary():
                self._auxiliary = load_auxiliary(command)
                return AuxiliaryLoaded()
            case Embed() | Rerank() | Transcribe():
                result = self._run_auxiliary(command)
                release_free_heap()  # Or an idle model would keep its largest batch's memory.
                return result
            case OpenTrainer():
                self._trainer = trainer = open_trainer(command)
                self._tokenizer = WorkerTokenizer(trainer.tokenizer, trainer.info.vocabulary)
                return trainer.info
            case TrainingJob():
                return self._trainer.train(command, on_progress, self._stop_training)

    def _load(self, command: Load, on_progress: OnProgress) -> ModelInfo:
        self._model = WorkerModel(command, on_progress, self._report_resize)
        self._backend = backend = self._model.backend
        self._tokenizer = WorkerTokenizer(backend.tokenizer, backend.info.vocabulary)
        self._scheduler = self._model.new_scheduler()
        self._loaded = True
        return backend.info

    def _run_auxiliary(self, task: AuxiliaryTask) -> Response:
        match task:
            case Embed(texts, truncate):
                return Embedded(*self._auxiliary(texts, truncate))
            case Rerank(query, documents):
                return Reranked(*self._auxiliary(query, documents))
            case Transcribe(samples, options):
                transcript: ClipTranscript = self._auxiliary(samples, options)
                return transcript

    def _report_resize(self, tokens: int, can_grow: bool) -> None:
        self._wire.send(UNASKED, ContextResized(tokens, can_grow))

    def _set_adapters(self, command: SetAdapters) -> None:
        if not self._backend.set_adapters:
            raise InputError("This back end does not support LoRA adapters. Leave out --lora.")
        self._finish_sequences()
        self._save_caches()
        self._backend.set_adapters(command.adapters)
        self._scheduler = self._model.new_scheduler(command.adapters)

    def _score(self, call_id: int, request: ScoreRequest) -> None:
        """It has the KV cache to itself, so the running sequences finish first."""
        self._finish_sequences()
        for slot in self._scheduler.slots.all:
            self._scheduler.slots.truncate(slot, 0)
        self._answer(call_id, partial(score, self._backend, request))

    def _finish_sequences(self) -> None:
        while self._scheduler.busy:
            self._scheduler.step(overlap=self._events.flush_if_due)

    def _save_caches(self) -> None:
        for _ in self._scheduler.slots.save_to_disk():
            pass

    def _run_until_idle(self) -> None:
        self._task_added.clear()
        while self._scheduler.busy or not self._tasks.empty():
            while not self._tasks.empty():
                self._tasks.get()()
            self._scheduler.step(overlap=self._events.flush_if_due)
        self._events.flush_if_due()

    def _idle(self) -> None:
        """Wait for a task. Meanwhile save the KV caches, block by block, and later autotune."""
        if not self._task_added.wait(_SAVE_AFTER_SECONDS):
            with contextlib.closing(self._scheduler.slots.save_to_disk()) as blocks:
                for _ in blocks:
                    if not self._tasks.empty():
                        return
            autotune = self._backend.autotune if self._has_generated else None
            if autotune and not self._task_added.wait(AUTOTUNE_AFTER_SECONDS):
                autotune()
        self._task_added.wait()

    def _enqueue(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)
        self._task_added.set()

    def _save_and_exit(self) -> NoReturn:
        self._exiting.set()
        self._save_caches()
        os._exit(0)

    def _listen(self) -> NoReturn:
        with _exit_on_error():
            for call_id, command in self._wire:
                if isinstance(command, Cancel) and (seq := self._sequences.get(call_id)):
                    seq.cancelled = True
                else:
                    self._threads_for(command).submit(self._handle, call_id, command)
        # The parent is gone. Wait for the caches to be saved, but not for a load or a long step.
        if self._loaded:
            self._request_thread.submit(self._enqueue, self._save_and_exit)
            if self._exiting.wait(_STEP_GRACE_SECONDS):
                time.sleep(_EXIT_TIMEOUT_SECONDS)
        os._exit(0)

    def _threads_for(self, command: Command) -> Executor:
        if isinstance(command, Tokenize | Detokenize):
            return self._tokenizer_threads
        return self._request_thread

    def _handle(self, call_id: int, command: Command) -> None:
        with _exit_on_error():
            try:
                self._dispatch(call_id, command)
            except InglenookError as error:
                self._wire.send(call_id, Failure.of(error))

    def _dispatch(self, call_id: int, command: Command) -> None:
        if isinstance(command, _ModelCommand):
            work = partial(self._run_command, call_id, command)
            self._enqueue(partial(self._answer, call_id, work))
            return
        match command:
            case StopTraining():
                self._stop_training.set()
            case Tokenize(spans):
                self._wire.send(call_id, Tokenized(self._tokenizer.tokenize(spans)))
            case Detokenize(tokens):
                self._wire.send(call_id, Detokenized(self._tokenizer.detokenize(tokens)))
            case EncodeImage(image):
                if not self._backend.encode_image:
                    raise InputError("This model does not support images. Load a vision model.")
                self._wire.send(call_id, Tokenized(self._backend.encode_image(image)))
            case Request():
                self._sequences[call_id] = self._model.new_sequence(
                    command, partial(self._emit, call_id)
                )
                # The scheduler is looked up late, because a change of adapters replaces it.
                self._enqueue(lambda: self._scheduler.submit(self._sequences[call_id]))
            case ScoreRequest():
                self._enqueue(partial(self._score, call_id, command))
            case Cancel() if seq := self._sequences.get(call_id):  # It was still being prepared.
                seq.cancelled = True
            case Forget(owner) if self._loaded:
                self._enqueue(lambda: self._scheduler.forget(owner))

    def _emit(self, call_id: int, event: Event | InglenookError) -> None:
        if isinstance(event, HookFailure):  # It may come from the request thread.
            self._wire.send(call_id, event)
            return
        if isinstance(event, Finished | InglenookError):
            seq = self._sequences.pop(call_id)
            if seq.is_decoding:
                self._has_generated = True
        self._events.put(call_id, event)


@contextlib.contextmanager
def _exit_on_error() -> Iterator[None]:
    """End the process at once, whatever its other threads are doing."""
    try:
        yield
    except BaseException:
        traceback.print_exc()
        os._exit(1)
