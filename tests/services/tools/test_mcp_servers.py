"""Real server processes, and the SDK's own server over HTTP, called as a turn calls them."""

import base64
import contextlib
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import uvicorn
from fastapi import FastAPI, Response

from modules.core.errors import CancelledError
from modules.services.tools.calls import MAX_IMAGES, STOPPED, run_call
from modules.services.tools.source import CallContext, State
from tests.images import plain
from tests.mcp_stub import ENTRY
from tests.running import in_thread, is_gone, wait_until
from tests.tools import write_servers


@pytest.fixture
def start(services):
    def start(entry=ENTRY, **changes):
        write_servers(services, stub=entry | changes)
        services.tools.start({"mcp:stub": True}, threading.Event(), lambda _: None)
        return services.tools.servers.sources()[0]

    return start


def run(server, name, stopped=None, **arguments):
    return run_call(server, name, arguments, CallContext("", (), stopped or threading.Event()))


def process_of(server):
    return psutil.Process(int(run(server, "pid").text))


def stop_during(server, name):
    stopped = threading.Event()
    with ThreadPoolExecutor() as threads:
        output = threads.submit(run, server, name, stopped)
        wait_until(lambda: f"Called {name}" in server.status.log)
        stopped.set()
    return output.result()


def test_tools_are_listed_page_by_page_and_again_when_they_change(start):
    server = start()
    assert (server.status.state, len(server.tools())) == (State.RUNNING, 8)
    run(server, "learn")
    wait_until(lambda: server.tools()[-1].name == "learned")


def test_a_server_gets_its_own_variables_and_folder_and_none_of_our_keys(
    start, monkeypatch, tmp_path
):
    monkeypatch.setenv("HF_TOKEN", "dummy")
    server = start(env={"PORT": 80}, cwd=str(tmp_path))
    variables, folder = json.loads(run(server, "environment").text)
    assert (variables["PORT"], "HF_TOKEN" in variables, folder) == ("80", False, str(tmp_path))


def test_every_kind_of_content_becomes_text_or_an_image(start):
    server, png = start(), base64.b64encode(plain("red")).decode()
    image = {"type": "image", "data": png.rstrip("="), "mimeType": "image/png"}
    content = [
        {"type": "text", "text": "Here"},
        image,
        {"type": "image", "data": base64.b64encode(b"<svg/>").decode(), "mimeType": "image/png"},
        {"type": "audio", "data": "", "mimeType": "audio/wav"},
        {"type": "resource_link", "name": "log", "uri": "demo://log"},
        {"type": "resource", "resource": {"uri": "demo://a", "text": "Inside"}},
        {"type": "resource", "resource": {"uri": "demo://b", "blob": ""}},
        {"type": "resource", "resource": {"uri": "demo://c", "blob": png, "mimeType": "image/png"}},
        {"type": "image", "data": "not base64", "mimeType": "image/png"},
    ]
    output = run(server, "give", content=content, isError=True)
    assert output.text.splitlines() == [
        "Here",
        "[Content of the type audio is left out]",
        "[A link to log: demo://log]",
        "Inside",
        "[The binary file demo://b is left out]",
        "[Image 2 could not be read]",
        "[Image 4 could not be read]",
    ]
    assert (len(output.images), output.is_error) == (2, True)
    assert run(server, "give", content=[], structuredContent={"a": "é"}).text == '{"a": "é"}'
    many = run(server, "give", content=[image] * 9)
    assert (len(many.images), many.text) == (MAX_IMAGES, "[Only the first 8 of 9 images are kept]")
    assert run(server, "give", content="not a list").is_error


def test_stop_cancels_the_call_in_the_server_which_keeps_running(start):
    server = start()
    process = process_of(server)
    assert stop_during(server, "wait") == STOPPED
    wait_until(lambda: "notifications/cancelled" in server.status.log)
    assert process_of(server) == process


def test_a_crash_costs_one_call_and_the_last_words_are_kept(start):
    server = start()
    output = run(server, "crash")
    assert (output.text, output.is_error) == (
        "The MCP server stub stopped. Its process ended.",
        True,
    )
    assert (server.status.state, server.status.log[-1]) == (State.FAILED, "Out of cheese")
    assert run(server, "say", text="Back").text == "Back"


@pytest.mark.thorough
def test_a_server_that_dies_while_idle_is_noticed_and_costs_no_call(start):
    server = start()
    process_of(server).kill()
    wait_until(lambda: server.status.state is State.FAILED)
    assert run(server, "say", text="Back").text == "Back"


@pytest.mark.parametrize("tool", ["wait", pytest.param("block", marks=pytest.mark.thorough)])
def test_a_hang_costs_one_call(start, tool):
    """A server that is blocked answers nothing more, so it has to be restarted."""
    seconds = 1 if tool == "wait" else 12
    server = start(timeout=seconds * 1000)
    process = process_of(server)
    assert f"did not answer within {seconds} seconds" in run(server, tool).text
    assert run(server, "say", text="Back").text == "Back"
    assert is_gone(process) == (tool == "block")


@pytest.mark.thorough
def test_fifty_megabytes_cost_one_call(start):
    server = start()
    output = run(server, "say", text="x", times=50 * 10**6)
    assert output.text.startswith("The result has 50,000,000 characters, and the limit is")
    assert (output.is_error, len(output.text) < 1000) == (True, True)
    assert run(server, "say", text="Back").text == "Back"


@pytest.mark.thorough
def test_a_changed_or_removed_entry_ends_its_process_and_so_does_closing(services, start):
    first = process_of(start())
    assert process_of(start()) == first
    second = process_of(start(env={"NEW": "1"}))
    wait_until(lambda: is_gone(first))
    services.tools.servers.remove("stub")
    wait_until(lambda: is_gone(second))
    third = process_of(start())
    services.tools.close()
    assert is_gone(third)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"command": "no-such-program"}, "The program no-such-program was not found"),
        ({"cwd": "/no-such-folder"}, "/no-such-folder: No such file or directory"),
        ({"env": {"MORE_TOOLS": 505}}, "over the limit of 512 tools"),
        ({"args": ["-S", "-c", "raise SystemExit('No key')"]}, "Its process ended"),
    ],
)
def test_a_server_that_does_not_start_says_why(start, changes, problem):
    server = start(**changes)
    assert (server.status.state, server.tools()) == (State.FAILED, ())
    assert problem in server.status.problem
    assert ("No key" in server.status.log) == ("args" in changes)


def test_a_disabled_server_is_not_started_and_is_no_failure(services):
    write_servers(services, stub=ENTRY | {"disabled": True})
    assert services.tools.start({"mcp:stub": True}, threading.Event(), lambda _: None) == []
    (server,) = services.tools.servers.sources()
    assert (server.status.state, server.is_alive) == (State.DISABLED, False)


def test_stop_does_not_wait_for_a_server_that_never_starts(services):
    write_servers(services, stub=ENTRY | {"args": ["-S", "-c", "import sys; sys.stdin.read()"]})
    stopped = threading.Event()
    with pytest.raises(CancelledError):
        services.tools.start({"mcp:stub": True}, stopped, lambda _: stopped.set())


@contextlib.contextmanager
def sdk_server(listener, **options):
    from mcp.server.mcpserver import Context, MCPServer

    app = MCPServer("http", log_level="CRITICAL")

    @app.tool(structured_output=False)
    async def key(context: Context, times: int = 1) -> str:
        # After a notification, the SDK's server answers with a stream of events if it may.
        await context.session.send_progress_notification(
            0, 1, related_request_id=context.request_id
        )
        return context.request_context.request.headers["authorization"] * times

    @app.tool()
    async def learn(context: Context) -> None:
        app.add_tool(key, name="learned", structured_output=False)
        await context.notify_tools_changed()

    asgi = app.streamable_http_app(**options)
    config = uvicorn.Config(asgi, log_config=None, timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener.dup()],), daemon=True)
    thread.start()
    try:
        wait_until(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    finally:
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize("as_json", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_a_server_over_http_gets_its_headers_and_its_end_costs_one_call(start, as_json):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        sdk_server(listener, json_response=as_json) as url,
    ):
        server = start({"url": url, "headers": {"Authorization": "Bearer dummy"}})
        assert run(server, "key").text == "Bearer dummy"
        wait_until(lambda: run(server, "learn") and server.tools()[-1].name == "learned")
        huge = run(server, "key", times=4_200_000)
        assert (huge.is_error, "limit" in huge.text, len(huge.text) < 1000) == (True, True, True)
        assert run(server, "key").text == "Bearer dummy"
    assert "stopped. It could not be reached" in run(server, "key").text


def test_a_refused_key_is_named_as_that(start):
    app = FastAPI()
    app.post("/mcp")(lambda: Response(status_code=401))
    with in_thread(app) as url:
        assert "401 Unauthorized" in start({"url": f"{url}/mcp"}).status.problem
