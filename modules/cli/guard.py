"""The one check in front of every route, so that no other web page can drive this server."""

import re

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
# The page needs only these of Gradio's routes. Others fetch any URL, or store any upload.
_GRADIO_API = re.compile(r"/gradio_api/(queue/(join|data)|run/\w+|app_id|info|cancel|reset)/?")
# Gradio itself needs inline and evaluated scripts. What matters is that no other host is reached.
_POLICY = (
    b"content-security-policy",
    b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    b"frame-ancestors 'none'; form-action 'self'",
)


def refusal(path: str, host: str, origin: str | None) -> str | None:
    if not _LOOPBACK.fullmatch(host):
        return "Inglenook answers only at localhost or 127.0.0.1. Use one of those addresses."
    if origin is not None and origin.lower() != f"http://{host.lower()}":
        return "Inglenook does not answer other web pages. Use its own page, or a local program."
    if path.startswith("/gradio_api") and not _GRADIO_API.fullmatch(path):
        return "This route of Gradio's is switched off."
    return None


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", ()), _POLICY]}
            await send(message)

        app = self._app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            if reason := refusal(scope["path"], headers.get("host", ""), headers.get("origin")):
                app = JSONResponse({"error": {"message": reason, "type": "forbidden"}}, 403)
        await app(scope, receive, send_with_policy)
