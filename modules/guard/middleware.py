"""The guard itself."""

import base64
import contextlib
import math
import re
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..core.errors import TooLargeError
from ..core.progress import format_bytes
from .access import Access, Rank, is_own_origin, same
from .throttle import Throttle

LARGEST_BODY = 100 * 10**6
_BODY_LIMITS = {"/ui/import": 2 * 10**9, "/sign-in": 4000}
_OPEN = ("/health", "/v1/internal/health")
# The page needs only these of Gradio's routes. Others fetch any URL, or store any upload.
_GRADIO_API = re.compile(
    r"/gradio_api/(queue/(join|data)|(run|heartbeat)/\w+|app_id|info|cancel|reset)/?"
)
_ALWAYS = {
    # Gradio needs inline and evaluated scripts. What matters is that no other host is reached.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "frame-ancestors 'none'; form-action 'self'",
    "Referrer-Policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access
        self._ticket = access.ticket
        self._cookie = f"inglenook-{self._ticket[:8]}"  # Cookies are shared between ports.
        self._throttle = Throttle()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        # A proxy may or may not have taken the subpath off.
        subpath, asked = self._access.subpath, scope["path"]
        path = asked[len(subpath) :] if f"{asked}/".startswith(f"{subpath}/") else asked
        scope = {**scope, "root_path": subpath, "path": subpath + path}
        request = Request(scope, _bounded(receive, _BODY_LIMITS.get(path, LARGEST_BODY)))
        added = {**_ALWAYS, **self._cross_origin(request, path)}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message.setdefault("headers", [])
                MutableHeaders(scope=message).update(added)
            await send(message)

        with contextlib.suppress(ClientDisconnect):
            answer = await self._intercept(request, path, welcome="Vary" in added)
            await (answer or self._app)(scope, request.receive, send_with_headers)
        return None

    async def _intercept(self, request: Request, path: str, *, welcome: bool) -> Response | None:
        """The answer, unless the app is to give it. A `welcome` origin is one of --cors-origin."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._access.knows_host(host):
            return _refusal(
                403, "Inglenook does not answer to this name. Add it with --allow-host."
            )
        if not (origin is None or welcome or is_own_origin(origin, host)):
            return _refusal(403, "Inglenook does not answer other web pages. See --cors-origin.")
        if welcome and request.method == "OPTIONS":
            return Response(status_code=204)
        length, limit = (
            request.headers.get("content-length", ""),
            _BODY_LIMITS.get(path, LARGEST_BODY),
        )
        if length.isdecimal() and int(length) > limit:
            return _refusal(413, str(_too_large(limit)))
        if not path:
            return RedirectResponse(f"{self._access.subpath}/")
        if path in _OPEN:
            return None
        if path == "/sign-in" and self._access.has_secret:
            return await self._sign_in(request)
        return self._admit(request, path, welcome=welcome)

    def _admit(self, request: Request, path: str, *, welcome: bool) -> Response | None:
        # A browser sends our cookie along for a page on another port, which must bring a key.
        rank, ticket = Rank.OWNER, "" if welcome else request.cookies.get(self._cookie, "")
        if self._access.has_secret and not same(ticket, self._ticket):
            if not (secret := _secret(request)):
                wants_page = "text/html" in request.headers.get("accept", "")
                return self._page(401) if wants_page else _refusal(401, "Sign in, or send a key.")
            if isinstance(found := self._check(request, secret), Response):
                return found
            rank = found
        if rank is Rank.CLIENT and not (path.startswith("/v1/") or path == "/metrics"):
            return _refusal(403, "This key is for the API alone.")
        if path.startswith("/gradio_api") and not _GRADIO_API.fullmatch(path):
            return _refusal(403, "This route of Gradio's is switched off.")
        request.scope["is_admin"] = rank is Rank.OWNER or not self._access.admin_key
        return None

    async def _sign_in(self, request: Request) -> Response:
        if request.method != "POST":
            return self._page(200)
        try:
            secret = (await request.body()).decode(errors="replace")
        except TooLargeError as error:
            return _refusal(413, str(error))
        if isinstance(found := self._check(request, secret), Response):
            return found
        if found is Rank.CLIENT:
            return _refusal(403, "This key is for the API alone.")
        answer, is_secure = (
            Response(status_code=204),
            request.headers.get("origin", "").startswith("https"),
        )
        answer.set_cookie(
            self._cookie, self._ticket, 30 * 24 * 3600, secure=is_secure, httponly=True
        )
        return answer

    def _check(self, request: Request, secret: str) -> Rank | Response:
        client = request.client.host if request.client else ""
        if wait := math.ceil(self._throttle.wait_for(client)):
            refusal = _refusal(429, f"There were too many wrong tries. Wait {wait} s.")
            refusal.headers["Retry-After"] = str(wait)
            return refusal
        if rank := self._access.rank(secret):
            return rank
        self._throttle.failed(client)
        return _refusal(401, "That key or password is not right.")

    def _cross_origin(self, request: Request, path: str) -> dict[str, str]:
        """Another web page may use the API, and never our own page's routes."""
        origin = request.headers.get("origin", "")
        if not (origin.lower() in self._access.origins and path.startswith("/v1/")):
            return {}
        return {
            "Access-Control-Allow-Origin": origin,
            "Access-Control-Allow-Methods": "GET, POST",
            "Access-Control-Allow-Headers": request.headers.get(
                "access-control-request-headers", ""
            ),
            "Vary": "Origin",
        }

    def _page(self, status: int) -> Response:
        page = Path(__file__).with_name("sign_in.html").read_text("utf-8")
        page = page.replace("data-logins", "" if self._access.logins else "hidden")
        return HTMLResponse(page.replace("/SUBPATH", self._access.subpath), status)


def _secret(request: Request) -> str:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if key := request.headers.get("x-api-key"):
        scheme, value = "", key
    value = value.strip()
    with contextlib.suppress(ValueError):
        # Headers arrive as Latin-1, whatever their sender meant.
        data = base64.b64decode(value) if scheme.lower() == "basic" else value.encode("latin-1")
        return data.decode()
    return value


def _bounded(receive: Receive, limit: int) -> Receive:
    """For a body that comes in chunks, with no length given first."""
    total = 0

    async def counted() -> Message:
        nonlocal total
        message = await receive()
        if (total := total + len(message.get("body", b""))) > limit:
            raise _too_large(limit)
        return message

    return counted


def _too_large(limit: int) -> TooLargeError:
    return TooLargeError(f"The request is larger than {format_bytes(limit)}.")


def _refusal(status: int, message: str) -> Response:
    """In a shape that both OpenAI's clients and Anthropic's read."""
    kinds = {401: "authentication_error", 413: "request_too_large", 429: "rate_limit_error"}
    error = {
        "message": message,
        "type": kinds.get(status, "permission_error"),
        "param": None,
        "code": None,
    }
    return JSONResponse({"type": "error", "error": error}, status)
