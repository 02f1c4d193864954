"""Lets a tab follow what is being written, from its start, at any moment."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import asdict

from fastapi.responses import StreamingResponse

from ..services.writing import Draft, Writing

# Twenty updates a second look fluid, and cost the page half of what one for each token does.
_PAUSE_SECONDS = 0.05


def follow(
    writings: Sequence[Writing | None], news: Callable[..., Mapping[str, object]]
) -> StreamingResponse:
    """Server-sent events. `news` turns each one's draft into what this tab has not yet seen."""

    async def events() -> AsyncIterator[str]:
        sent = None
        while True:
            drafts = [each.draft if each else Draft(done=True) for each in writings]
            if drafts != sent:
                sent = drafts
                yield f"data: {json.dumps({**news(*drafts), **_state(drafts)})}\n\n"
            if all(draft.done for draft in drafts):
                return
            await asyncio.sleep(_PAUSE_SECONDS)

    return StreamingResponse(
        events(), media_type="text/event-stream", headers={"Cache-Control": "no-cache"}
    )


def _state(drafts: Sequence[Draft]) -> dict[str, object]:
    first = drafts[0]
    return {
        "waiting": first.waiting and asdict(first.waiting),
        "problem": next(filter(None, (draft.problem for draft in drafts)), None),
        "reason": first.finished and first.finished.reason,
        "done": all(draft.done for draft in drafts),
    }
