"""A back end for exact cases. A token is a byte, and logits depend on all that is in the cache."""

import json
import os
import re
import sys
import zlib
from dataclasses import replace

import numpy as np

from modules.core.events import Finished, Text
from modules.core.models import ModelFile, ModelFormat, ModelInfo, Placement
from modules.core.requests import Request
from modules.core.settings import Sampling
from modules.engine.backend import Backend
from modules.engine.reply import Reply
from modules.engine.scheduler import Scheduler
from modules.engine.vocabulary import PROBE, describe_vocabulary
from modules.loaders import Loader

CONTROL = {"<s>": 256, "</s>": 257, "<|turn|>": 258}
BOS, END, TURN = CONTROL.values()
SIZE = 259
TEMPLATE = (
    "{% for m in messages %}<|turn|>{{ m.role }}:{{ m.content }}</s>{% endfor %}<|turn|>assistant:"
)


class ByteTokenizer:
    def __init__(self, control=CONTROL):
        self.control = control

    def encode(self, text, *, literal):
        parts = [text] if literal else re.split(f"({'|'.join(map(re.escape, self.control))})", text)
        return [
            token
            for at, part in enumerate(parts)
            for token in ([self.control[part]] if at % 2 else part.encode())
        ]

    def piece(self, token):
        return bytes([token]) if token < 256 else b""


class ScriptedRunner:
    """Writes letters for ever, or says `script` after the prompt's last colon and ends."""

    def __init__(self, info, script=None, can_rewind=True, on_forward=None):
        self.caches = [[] for _ in range(info.slots)]
        self.batches = []
        self._info = info
        self._script = script and [*script.encode(), END]
        self._can_rewind = can_rewind
        self._on_forward = on_forward

    def forward(self, chunks):
        assert 0 < sum(len(chunk.tokens) for chunk in chunks) <= self._info.batch_size
        self.batches.append(chunks)
        rows = []
        for chunk in chunks:
            cache = self.caches[chunk.slot]
            assert chunk.position == len(cache)
            cache += chunk.tokens
            assert len(cache) <= self._info.window
            if self._on_forward:
                self._on_forward(cache)
            ends = range(len(cache) - chunk.logits_wanted + 1, len(cache) + 1)
            rows += [self._logits(cache[:end]) for end in ends]
        return np.array(rows, np.float32).reshape(-1, SIZE)

    def truncate(self, slot, length):
        assert length <= len(self.caches[slot])
        if length < len(self.caches[slot]) and not self._can_rewind:
            length = 0
        del self.caches[slot][length:]
        return length

    def _logits(self, seen):
        logits = np.full(SIZE, -1e4)
        if self._script:
            said = seen[::-1].index(ord(":"))
            logits[self._script[min(said, len(self._script) - 1)]] = 0
        else:
            random = np.random.default_rng(zlib.crc32(np.array(seen).tobytes()))
            logits[ord("a") : ord("z") + 1] = random.normal(0, 2, 26)
        return logits


def backend(script=None, can_rewind=True, on_forward=None, **info_changes):
    tokenizer = ByteTokenizer()
    vocabulary = describe_vocabulary(
        tokenizer,
        framed_probe=[BOS, *PROBE.encode()],
        size=SIZE,
        end_tokens=[END],
        bos_text="<s>",
        eos_text="</s>",
        control=CONTROL,
    )
    info = ModelInfo(
        window=512,
        slots=1,
        batch_size=16,
        encoder_decoder=False,
        vocabulary=vocabulary,
        chat_template=TEMPLATE,
        placement=Placement("CPU", "exact", 1),
    )
    info = replace(info, **info_changes)
    return Backend(info, tokenizer, ScriptedRunner(info, script, can_rewind, on_forward))


class Asked:
    """A request in a scheduler, and all that it has emitted."""

    def __init__(self, scheduler, backend, prompt, new_text=False, **sampling):
        tokens = prompt.encode() if isinstance(prompt, str) else prompt
        self.events = []
        request = Request(tuple(tokens), Sampling(**sampling), new_text)
        self.reply = Reply(request, backend, self.events.append)
        scheduler.submit(self.reply)

    @property
    def text(self):
        return "".join(event.text for event in self.events if isinstance(event, Text))

    @property
    def end(self):
        assert isinstance(self.events[-1], Finished), self.events[-1]
        return self.events[-1]


class Rig:
    """A scheduler over any back end, stepped by the test itself."""

    def __init__(self, backend):
        self.backend = backend
        self.scheduler = Scheduler(backend)

    def ask(self, prompt, **settings):
        return Asked(self.scheduler, self.backend, prompt, **settings)

    def drain(self):
        while self.scheduler.busy:
            self.scheduler.step()

    def run(self, prompt, **settings):
        asked = self.ask(prompt, **settings)
        self.drain()
        return asked


def load(path, options, on_progress):
    """The factory for a worker. The model file holds the arguments of `backend`, and its faults."""
    settings = json.loads(path.read_text())
    abort_on, hang_on = settings.pop("abort_on", None), settings.pop("hang_on", None)

    def misbehave(cache):
        print("native code writes to stdout as it pleases", flush=True)
        text = bytes(token for token in cache if token < 256).decode(errors="replace")
        if abort_on and text.endswith(abort_on):
            print("kernel.c:1: ASSERT(heads) failed\n#0 a backtrace", file=sys.stderr, flush=True)
            os.abort()
        if hang_on and text.endswith(hang_on):
            os.read(os.pipe()[0], 1)

    if "load" in (abort_on, hang_on):
        misbehave(b"load")
    return backend(on_forward=misbehave, **settings)


LOADER = Loader(
    "scripted", (), (ModelFormat.GGUF,), "numpy", "tests.scripted:load", frozenset({"ctx_size"})
)


def model_file(folder, **settings):
    path = folder / "scripted.json"
    path.write_text(json.dumps(settings))
    return ModelFile("scripted", path, ModelFormat.GGUF, 0, "scripted", "exact", None)
