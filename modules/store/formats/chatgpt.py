"""A conversation from ChatGPT's conversations.json."""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

from ...core.messages import Role
from .items import FoundChat
from .transcripts import Said, Transcript


def is_chat(content: object) -> bool:
    return isinstance(content, dict) and "mapping" in content


def read_chat(content: Mapping[str, Any]) -> FoundChat:
    """A node with nothing to show is passed over, and its children follow its parent."""
    nodes, transcript = content["mapping"], Transcript()
    children = defaultdict(list)
    for key, node in nodes.items():
        parent = (node or {}).get("parent")
        children[parent if parent in nodes else None].append(key)
    became: dict[str | None, int | None] = {None: None}
    waiting: deque[str | None] = deque([None])
    while waiting:
        parent = waiting.popleft()
        listed = (nodes.get(parent) or {}).get("children") or ()
        order = {key: at for at, key in enumerate(listed)}
        for key in sorted(children[parent], key=lambda key: order.get(key, len(order))):
            transcript.head = became[parent]
            _say(transcript, (nodes[key] or {}).get("message") or {})
            became[key] = transcript.head
            waiting.append(key)
    transcript.head = became.get(content.get("current_node")) or transcript.head
    known_as = content.get("id") or content.get("conversation_id")
    identity = known_as and ("chatgpt", known_as)
    return FoundChat(transcript.whole(identity, content.get("title"), content.get("create_time")))


def _say(transcript: Transcript, message: Mapping[str, Any]) -> None:
    role, notes = (message.get("author") or {}).get("role"), message.get("metadata") or {}
    parts = (message.get("content") or {}).get("parts") or ()
    text = "\n".join(filter(None, map(_text_of, parts)))
    to_a_tool = message.get("recipient") not in (None, "all")
    if text.strip() and role in ("user", "assistant", "system") and not to_a_tool:
        transcript.say(Role(role), Said(text, message.get("create_time"), notes.get("model_slug")))


def _text_of(part: object) -> str:
    if not isinstance(part, dict):
        return str(part or "")
    is_picture = "image" in str(part.get("content_type"))
    return str(part.get("text") or "[A picture]" * is_picture)
