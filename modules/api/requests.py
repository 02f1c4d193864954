"""OpenAI's request bodies. Unknown fields are tolerated; known ones are honoured or refused."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from ..core.errors import InputError
from ..core.images import from_data_url
from ..core.pictures import Picture
from ..core.requests import Message, Role, Tokens
from ..core.sampling import Sampling
from ..core.settings import explain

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


class ImageUrl(BaseModel):
    url: str


class Part(BaseModel):
    type: Literal["text", "image_url"] = "text"
    text: str = ""
    image_url: ImageUrl | str | None = None

    def picture(self) -> Picture:
        return from_data_url(
            self.image_url.url if isinstance(self.image_url, ImageUrl) else self.image_url or ""
        )


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant"]
    content: list[Part] = []

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: object) -> object:
        if not isinstance(content, list | str | None):
            raise ValueError("it should be a string, or a list of parts")
        return content if isinstance(content, list) else [{"text": content or ""}]

    def message(self) -> Message:
        return Message(
            Role.SYSTEM if self.role == "developer" else Role(self.role),
            "\n".join(part.text for part in self.content if part.type == "text"),
            tuple(part.picture() for part in self.content if part.type == "image_url"),
        )


class ChatBody(Body):
    messages: list[ChatMessage] = Field(min_length=1)

    def conversation(self) -> list[Message]:
        return [each.message() for each in self.messages]
