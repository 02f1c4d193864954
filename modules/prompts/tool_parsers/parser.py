"""Finds the tool calls in a model's output, and streams their arguments as JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...core.errors import InglenookError
from ...core.generation.events import (
    Event,
    Finished,
    TextDelta,
    ToolCallDelta,
    ToolCallEvent,
    ToolCallStart,
    whole_call_events,
)
from ...core.generation.tools import Tool, ToolCall
from .call_format import CallFormat
from .scanner import IncompleteCallError, Match, Reader, Scanner, compiled
from .schema import Schema

# All unread text is searched again after each call, so a long delta is read in pieces.
_PIECE_CHARACTERS = 1000


@dataclass
class _OpenCall:
    """`written` is the model's text for the call so far, and `arguments` its JSON so far."""

    call: ToolCall
    reader: Reader[None]
    written: list[str]
    arguments: list[str] = field(default_factory=list)


class ToolCallParser:
    """Holds back text from where a call may begin, and releases it if no call is found there.

    Text after a call is dropped. If a grammar keeps the calls valid, they can be `streamed` as they
    are written. Otherwise a call is sent once it is whole, and a broken one stays text.
    """

    def __init__(
        self,
        formats: Sequence[CallFormat],
        tools: Sequence[Tool],
        *,
        only_one: bool = False,
        streamed: bool = False,
    ) -> None:
        self._formats = formats
        self._schemas = {tool.name: Schema.of(tool.parameters) for tool in tools}
        self._only_one = only_one
        self._streamed = streamed
        self._heads = self._compile([each.heads for each in formats])
        self._start_heads = self._compile([each.start_heads for each in formats])
        self._next_heads = self._compile([[each.next_head] for each in formats])
        self._scanner = Scanner()
        self._open: _OpenCall | None = None
        self._has_sent_text = self._has_called = False

    def __call__(self, item: Event | InglenookError) -> Iterator[Event | InglenookError]:
        if isinstance(item, TextDelta):
            for at in range(0, len(item.text), _PIECE_CHARACTERS):
                self._scanner.add(piece := item.text[at : at + _PIECE_CHARACTERS])
                if self._open:
                    self._open.written.append(piece)
                yield from self._advance()
            return
        if isinstance(item, Finished | InglenookError):
            self._scanner.has_ended = True
            yield from self._advance()
        yield item

    def _compile(self, heads: Sequence[Sequence[str]]) -> list[tuple[str, CallFormat]]:
        pairs = zip(self._formats, heads, strict=True)
        return [(each.pattern(its, self._schemas), each) for each, its in pairs if any(its)]

    def _advance(self) -> Iterator[Event]:
        while not (self._only_one and self._has_called):
            if not self._open:
                yield from self._find_call()
            if not self._open:
                return
            yield from self._read_call(self._open)
            if self._open:
                return

    def _find_call(self) -> Iterator[Event]:
        scanner, text = self._scanner, self._scanner.rest
        matches = self._match_heads(text)
        whole = [each for each in matches if not each[0].partial]
        if not whole:
            start = min((match.start() for match, _ in matches), default=len(text))
            safe = len(text) if scanner.has_ended else len(text[:start].rstrip())
            yield from self._text(scanner.take(safe))
            return
        head, call_format = min(whole, key=lambda each: each[0].start())
        yield from self._text(scanner.take(len(text[: head.start()].rstrip())))
        written = scanner.rest
        scanner.take(len(written) - len(text) + head.end())
        call = ToolCall(head["name"], {})
        reader = call_format.arguments.read(scanner, self._schemas[call.name])
        self._open = _OpenCall(call, reader, [written])
        if self._streamed:
            yield ToolCallStart(call.id, call.name)

    def _match_heads(self, text: str) -> list[tuple[Match, CallFormat]]:
        heads = self._heads + self._next_heads if self._has_called else self._heads
        found = [(compiled(head).search(text, partial=True), its) for head, its in heads]
        if not (self._has_sent_text or self._has_called):
            start = len(text) - len(text.lstrip())
            for head, its in self._start_heads:
                found.append((compiled(head).match(text, start, partial=True), its))
        return [(match, its) for match, its in found if match]

    def _read_call(self, current: _OpenCall) -> Iterator[Event]:
        sent, is_complete = len(current.arguments), True
        try:
            for piece in current.reader:
                if piece is None:
                    is_complete = False
                    break
                current.arguments.append(piece)
        except (ValueError, RecursionError) as error:
            yield from self._abandon(current, error)
            return
        if self._streamed and (new := "".join(current.arguments[sent:])):
            yield ToolCallDelta(new)
        if is_complete:
            call = replace(current.call, arguments=json.loads("".join(current.arguments)))
            self._open, self._has_called = None, True
            yield from [ToolCallEvent(call)] if self._streamed else whole_call_events(call)

    def _abandon(self, current: _OpenCall, error: Exception) -> Iterator[Event]:
        """The text of a broken call is released, unless it has been sent as a call already."""
        self._open, rest = None, self._scanner.rest
        # Arguments that are wrapped in a string can end too early while the reply goes on.
        if isinstance(error, IncompleteCallError) and self._scanner.has_ended:
            rest = ""
            self._scanner.take(len(self._scanner.rest))
            if self._streamed:
                return
        written = "".join(current.written)
        yield from self._text(written[: len(written) - len(rest)])

    def _text(self, text: str) -> Iterator[Event]:
        if text and not self._has_called:
            self._has_sent_text = True
            yield TextDelta(text)
