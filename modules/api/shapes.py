"""OpenAI's response bodies, whole and in chunks."""

import time
import uuid
from typing import Any

from ..core.errors import InglenookError, NoModelError, PromptTooLongError
from ..core.events import Finished, StopReason

Json = dict[str, Any]

_CODES = {PromptTooLongError: "context_length_exceeded", NoModelError: "model_not_loaded"}


class TextShape:
    """The answer to one request for /v1/completions."""

    prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, model: str) -> None:
        self._head = {
            "id": f"{self.prefix}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model,
        }

    def whole(self, text: str, end: Finished, thought: str) -> Json:
        choices = [_choice(self._all(text), end)]
        if thought:
            choices[0]["message"]["reasoning_content"] = thought
        return {**self._head, "object": self.whole_object, "choices": choices, "usage": usage(end)}

    def opening(self) -> list[Json]:
        return []

    def chunk(self, text: str, end: Finished | None = None) -> Json:
        return self._chunk_of([_choice(self._part(text), end)])

    def thought_chunk(self, text: str) -> Json:
        return self._chunk_of([_choice({"delta": {"reasoning_content": text}}, None)])

    def usage_chunk(self, end: Finished) -> Json:
        return {**self._chunk_of([]), "usage": usage(end)}

    def _chunk_of(self, choices: list[Json]) -> Json:
        return {**self._head, "object": self.chunk_object, "choices": choices}

    def _all(self, text: str) -> Json:
        return {"text": text}

    def _part(self, text: str) -> Json:
        return {"text": text}


class ChatShape(TextShape):
    """The answer to one request for /v1/chat/completions."""

    prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self) -> list[Json]:
        return [self._chunk_of([_choice({"delta": {"role": "assistant", "content": ""}}, None)])]

    def _all(self, text: str) -> Json:
        return {"message": {"role": "assistant", "content": text, "refusal": None}}

    def _part(self, text: str) -> Json:
        return {"delta": {"content": text} if text else {}}


def usage(end: Finished) -> Json:
    return {
        "prompt_tokens": end.prompt_tokens,
        "completion_tokens": len(end.tokens),
        "total_tokens": end.prompt_tokens + len(end.tokens),
        "prompt_tokens_details": {"cached_tokens": end.cached_tokens},
        "completion_tokens_details": {"accepted_prediction_tokens": end.drafted_tokens},
    }


def error_body(error: InglenookError, **more: str) -> Json:
    kind = "invalid_request_error" if error.http_status < 500 else "server_error"
    code = _CODES.get(type(error))
    return {"error": {"message": str(error), "type": kind, "param": None, "code": code, **more}}


def _choice(content: Json, end: Finished | None) -> Json:
    reason = None
    if end:
        reason = "length" if end.reason in (StopReason.LENGTH, StopReason.WINDOW) else "stop"
    return {"index": 0, **content, "logprobs": None, "finish_reason": reason}
