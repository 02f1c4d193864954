"""Lets a tab follow a reply that is being written, from its start, at any moment."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from dataclasses import asdict

from fastapi.responses import StreamingResponse

from ..services.writing import Draft, Writing

# Twenty updates a second look fluid, and cost the page half of what one for each token does.
_PAUSE_SECONDS = 0.05


def follow(writing: Writing | None, news: Callable[[str], dict[str, str]]) -> StreamingResponse:
    """Server-sent events. `news` turns the text so far into what this tab has not yet seen."""

    async def events() -> AsyncIterator[str]:
        sent = None
        while True:
            draft = writing.draft if writing else Draft(done=True)
            if draft is not sent:
                sent = draft
                yield f"data: {json.dumps(news(draft.text) | _state(draft))}\n\n"
            if draft.done:
                return
            await asyncio.sleep(_PAUSE_SECONDS)

    return StreamingResponse(
        events(), media_type="text/event-stream", headers={"Cache-Control": "no-cache"}
    )


def _state(draft: Draft) -> dict[str, object]:
    return {
        "waiting": draft.waiting and asdict(draft.waiting),
        "problem": draft.problem,
        "reason": draft.finished and draft.finished.reason,
        "done": draft.done,
    }
