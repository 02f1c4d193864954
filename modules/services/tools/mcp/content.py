"""Converts the SDK's tools and results into ours."""

import json

from mcp import types

from ....core.generation.tools import Tool
from ....core.text import decode_base64
from ..source import ToolOutput


def to_tool(tool: types.Tool) -> Tool:
    """`$schema` would cost tokens, and tells a model nothing."""
    schema = {key: value for key, value in tool.input_schema.items() if key != "$schema"}
    return Tool(tool.name, tool.description or tool.title or "", {"properties": {}, **schema})


def to_output(result: types.CallToolResult) -> ToolOutput:
    """Structured content repeats the text, so it is used only when there is nothing else."""
    blocks = [_text_or_image(block) for block in result.content]
    if not blocks and result.structured_content is not None:
        blocks = [json.dumps(result.structured_content, ensure_ascii=False)]
    return ToolOutput(
        text="\n".join(block for block in blocks if isinstance(block, str)),
        images=tuple(block for block in blocks if isinstance(block, bytes)),
        is_error=bool(result.is_error),
    )


def _text_or_image(block: types.ContentBlock) -> str | bytes:
    match block:
        case types.TextContent(text=text):
            return text
        case types.ImageContent(data=data):
            return _image_bytes(data)
        case types.ResourceLink(name=name, uri=uri):
            return f"[A link to {name}: {uri}]"
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            if (blob.mime_type or "").startswith("image/"):
                return _image_bytes(blob.blob)
            return f"[The binary file {blob.uri} is left out]"
    return f"[Content of the type {block.type} is left out]"


def _image_bytes(encoded: str) -> bytes:
    """Bad base64 is reported like any other unreadable image, so the rest of the result is kept."""
    try:
        return decode_base64(encoded)
    except ValueError:
        return b""
