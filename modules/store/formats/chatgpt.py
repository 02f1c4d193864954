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
    """A node with nothing to show is passed over, and its children follow its parent.

    Reasoning has nodes of its own, which lead up to the reply that it belongs to.
    """
    nodes, transcript = content["mapping"], Transcript()
    children = defaultdict(list)
    for key, node in nodes.items():
        parent = (node or {}).get("parent")
        children[parent if parent in nodes else None].append(key)
    became: dict[str | None, int | None] = {None: None}
    waiting: deque[tuple[str | None, str]] = deque([(None, "")])
    while waiting:
        parent, thought = waiting.popleft()
        listed = (nodes.get(parent) or {}).get("children") or ()
        order = {key: at for at, key in enumerate(listed)}
        for key in sorted(children[parent], key=lambda key: order.get(key, len(order))):
            transcript.head = became[parent]
            message = (nodes[key] or {}).get("message") or {}
            is_said = _say(transcript, message, thought)
            became[key] = transcript.head
            waiting.append((key, "" if is_said else thought + _thought_in(message)))
    transcript.head = became.get(content.get("current_node")) or transcript.head
    known_as = content.get("id") or content.get("conversation_id")
    identity = known_as and ("chatgpt", known_as)
    return FoundChat(transcript.whole(identity, content.get("title"), content.get("create_time")))


def _say(transcript: Transcript, message: Mapping[str, Any], thought: str) -> bool:
    role, notes = (message.get("author") or {}).get("role"), message.get("metadata") or {}
    parts = (message.get("content") or {}).get("parts") or ()
    text = "\n".join(filter(None, map(_text_of, parts)))
    to_a_tool = message.get("recipient") not in (None, "all")
    if not text.strip() or role not in ("user", "assistant", "system") or to_a_tool:
        return False
    said = Said(text, message.get("create_time"), notes.get("model_slug"), thought.strip())
    transcript.say(Role(role), said)
    return True


def _thought_in(message: Mapping[str, Any]) -> str:
    steps = (message.get("content") or {}).get("thoughts") or ()
    pieces = (step.get(key) for step in steps for key in ("summary", "content"))
    return "".join(f"{piece}\n\n" for piece in pieces if piece and isinstance(piece, str))


def _text_of(part: object) -> str:
    if not isinstance(part, dict):
        return str(part or "")
    is_picture = "image" in str(part.get("content_type"))
    return str(part.get("text") or "[A picture]" * is_picture)
