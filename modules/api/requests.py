"""OpenAI's request bodies. Unknown fields are tolerated; known ones are honoured or refused."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..core.errors import InputError
from ..core.requests import Message, Role, Tokens
from ..core.settings import Sampling, explain

# Ignoring these would answer another question than the one asked. Each has its harmless values.
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "best_of": (1,),
    "echo": (False,),
    "suffix": ("",),
    "logprobs": (False,),
    "tools": ([],),
    "functions": ([],),
    "response_format": ({"type": "text"},),
}


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class Body(BaseModel):
    """Every field of Sampling is accepted too, under its own name."""

    model_config = ConfigDict(extra="allow")

    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: int | None = Field(None, ge=1, lt=2**31)
    max_completion_tokens: int | None = Field(None, ge=1, lt=2**31)

    @classmethod
    def parse(cls, data: bytes) -> Self:
        try:
            body = cls.model_validate_json(data)
        except ValidationError as error:
            raise InputError(explain(error)) from None
        for name, harmless in _UNSUPPORTED.items():
            if body._given().get(name) not in (None, *harmless):
                raise InputError(f"{name} is not supported. Leave it out of the request.")
        return body

    @property
    def wants_usage(self) -> bool:
        return bool(self.stream_options and self.stream_options.include_usage)

    def sampling(self, defaults: Sampling) -> Sampling:
        values = {k: v for k, v in self._given().items() if k in Sampling.model_fields}
        if limit := self.max_completion_tokens or self.max_tokens:
            values["max_new_tokens"] = limit
        return defaults.changed(values)

    def _given(self) -> dict[str, Any]:
        return {k: v for k, v in (self.model_extra or {}).items() if v is not None}


class CompletionBody(Body):
    prompt: str | Tokens

    @field_validator("prompt", mode="before")
    @classmethod
    def _only_prompt(cls, prompt: object) -> object:
        match prompt:
            case [str() | list() as only]:
                return only
            case [str() | list(), *_]:
                raise ValueError("send one prompt a request")
            case str() | list():
                return prompt
        raise ValueError("it should be a string, or a list of token ids")


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: str = ""

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: object) -> object:
        if not isinstance(content, list):
            return "" if content is None else content
        texts = [part.get("text") if isinstance(part, dict) else None for part in content]
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("only text parts are supported")
        return "\n".join(map(str, texts))


class ChatBody(Body):
    messages: list[ChatMessage] = Field(min_length=1)

    def conversation(self) -> list[Message]:
        return [
            Message(Role.SYSTEM if m.role == "developer" else Role(m.role), m.content)
            for m in self.messages
        ]
