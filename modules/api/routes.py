"""The routes under /v1. Whatever model a request names, the loaded one answers."""

import time

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from ..core.errors import BusyError, InglenookError, InputError
from ..core.sampling import Sampling
from ..services.models import ModelHost
from .requests import ChatBody, CompletionBody
from .responses import ReplyResponse
from .shapes import ChatShape, Json, TextShape, error_body

# Raw text has no natural end, so a completion has a limit even if its request sets none.
_COMPLETION_TOKENS = 512


def make_api(models: ModelHost, defaults: Sampling) -> FastAPI:
    api = FastAPI(openapi_url=None)
    started = int(time.time())
    limited = defaults.changed({"max_new_tokens": defaults.max_new_tokens or _COMPLETION_TOKENS})

    def complete(data: bytes) -> Response:
        body = CompletionBody.parse(data)
        sampling, model = body.sampling(limited), models.ready()
        return ReplyResponse(model.complete(body.prompt, sampling), TextShape(model.name), body)

    def answer(data: bytes) -> Response:
        body = ChatBody.parse(data)
        sampling, model = body.sampling(defaults), models.ready()
        stream = model.answer(body.conversation(), sampling)
        return ReplyResponse(stream, ChatShape(model.name), body)

    @api.get("/models")
    def list_models() -> Json:
        status = models.status()
        names = [status.name] if status.model or status.loading or status.resting else []
        entry = {"object": "model", "created": started, "owned_by": "inglenook"}
        return {"object": "list", "data": [{"id": name, **entry} for name in names]}

    @api.post("/completions")
    async def completions(request: Request) -> Response:
        return await run_in_threadpool(complete, await request.body())

    @api.post("/chat/completions")
    async def chat_completions(request: Request) -> Response:
        return await run_in_threadpool(answer, await request.body())

    @api.exception_handler(InglenookError)
    async def refuse(_: Request, error: InglenookError) -> Response:
        headers = {"Retry-After": "1"} if isinstance(error, BusyError) else None
        return JSONResponse(error_body(error), error.http_status, headers)

    @api.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        problem = InputError(
            f"There is no route {request.method} {request.url.path}. Use GET /v1/models, "
            "POST /v1/completions or POST /v1/chat/completions."
        )
        return JSONResponse(error_body(problem), error.status_code)

    return api
