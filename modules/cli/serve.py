"""With no command: the page and the API, as one guarded app on one loopback port."""

import argparse
import asyncio
import contextlib
import errno
import signal
import socket
import threading
import webbrowser
from collections.abc import Callable
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from ..core.errors import InputError
from ..core.sampling import Sampling
from ..services.app import Services
from .flags import DEFAULT_PORT
from .guard import Guard
from .loading import open_services, start_loading
from .sampling import sampling_flags
from .terminal import await_model, say

HOST = "127.0.0.1"


def main(args: argparse.Namespace) -> None:
    flags = sampling_flags(args)
    # Asked to end, we leave the way Ctrl+C does: replies are saved, and the worker is ended.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        listen(vars(args).get("listen_port", DEFAULT_PORT)) as listener,
        open_services(args, flags) as services,
    ):
        load = start_loading(services, args) if "model" in args else None
        if minutes := vars(args).get("idle_timeout"):
            services.rest_when_idle(60 * minutes)
        app = build_app(services, Sampling().changed(flags))
        if load:
            await_model(load, verbose="verbose" in args)
        for reason in filter(None, (each.why_missing() for each in services.models.loaders)):
            say(reason)
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        Server(app, lambda: _announce(address, "auto_launch" in args), services.stop_work).run(
            [listener]
        )
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # We are leaving already.


def build_app(services: Services, api_defaults: Sampling) -> ASGIApp:
    # Imported here, so that the seconds this takes pass while the worker loads the model.
    from fastapi import FastAPI

    from ..api.routes import make_api
    from ..web.page import mount_page

    app = FastAPI(openapi_url=None)
    app.mount("/v1", make_api(services.models, api_defaults))
    mount_page(app, services)
    return Guard(app)


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else "may not be used"
        raise InputError(f"Port {port} {cause}. Choose another with --listen-port.") from None
    # Accepted connections inherit this. Without it, small chunks can wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    def __init__(
        self, app: ASGIApp, on_ready: Callable[[], None], stop_work: Callable[[], None]
    ) -> None:
        super().__init__(uvicorn.Config(app, log_level="error", ws="none", access_log=False))
        self._on_ready = on_ready
        self._stop_work = stop_work

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn takes a second Ctrl+C as an order to drop everything, with a traceback.
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn waits for open responses, and one that streams a reply must first be ended.
        await asyncio.to_thread(self._stop_work)
        for connection in list(self.server_state.connections):
            connection.transport.close()
        await super().shutdown(sockets)


def _announce(address: str, open_browser: bool) -> None:
    print(f"Inglenook is ready at {address} (API: {address}/v1). Ctrl+C stops it.", flush=True)
    if open_browser:  # A text-mode browser would block until it is closed.
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
