"""Each stated limit at its edge and just past it, with the server's memory capped. Linux only."""

import base64
import contextlib
import io
import json
import sys
import time
from collections.abc import Callable, Iterator
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import psutil
import pypdf
from PIL import Image

from .client import user
from .fuzz.seeds import zipped
from .scripted import scripted_server

_CAP_BYTES, _CAP_SECONDS = 2 * 10**9, 60
_CHAT = "/v1/chat/completions"
# At their edge these get past the limit, and meet a later refusal. The others have to succeed.
_LATER_REFUSALS = {
    "images": "takes no images",
    "pixels": "takes no images",
    "bytes in an attachment": "over 8,000,000 characters",
    "pages in a PDF": "has no text",
    "models to evaluate": "no reply in your chats",
}


def chat_body(**fields: object) -> bytes:
    body = {"messages": [user("Hi")], "max_tokens": 1, "context_shift": True, **fields}
    return json.dumps(body).encode()


def images(count: int, width: int, pixels: int) -> bytes:
    Image.new("1", (width, -(-pixels // width))).save(file := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    parts = [{"type": "image_url", "image_url": {"url": url}}] * count
    return chat_body(messages=[{"role": "user", "content": parts}])


def docx(unpacked: int) -> bytes:
    """One word, and two images that fill it to that size."""
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    text = f'<document xmlns="{namespace}"><body><p><r><t>Hi</t></r></p></body></document>'.encode()
    first = unpacked // 2
    second = unpacked - first - len(text)
    media = {"word/media/1.png": bytes(first), "word/media/2.png": bytes(second)}
    return zipped({"word/document.xml": text, **media})


def nested(levels: int) -> bytes:
    return chat_body(unknown=json.loads("[" * (levels - 1) + "0" + "]" * (levels - 1)))


def tools(count: int) -> bytes:
    listed = [{"type": "function", "function": {"name": f"t{n}"}} for n in range(count)]
    return chat_body(tools=listed, tool_choice="none")


def template(source: str) -> bytes:
    return chat_body(instruction_template_str=source + "{{ messages }}")


def long_template(characters: int) -> bytes:
    return chat_body(instruction_template_str="{{ messages }}{#".ljust(characters - 2) + "#}")


def blank_pdf(pages: int) -> bytes:
    writer = pypdf.PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(9, 9)
    writer.write(file := io.BytesIO())
    return file.getvalue()


def mcp_servers(count: int, digits: int = 1, length: int = 0) -> bytes:
    """They are only reviewed, so none is stored or started."""
    entries = {f"{number:0{digits}}": {"command": "server"} for number in range(count)}
    return json.dumps({"text": json.dumps(entries).ljust(length)}).encode()


def comparison(replies: int) -> bytes:
    return json.dumps({"text": "Hi", "compare": {"choices": [{}] * replies}}).encode()


def evaluation(models: int) -> bytes:
    return json.dumps({"request": {"models": [{"model": f"m{n}"} for n in range(models)]}}).encode()


def limits() -> Iterator[tuple[str, int, str, Callable[[int], bytes]]]:
    """Each limit's name, value and route, and a function that makes a body of a given size."""
    yield "bytes in a body", 10**8, _CHAT, lambda n: chat_body().ljust(n)
    yield "levels of JSON", 200, _CHAT, nested
    yield "messages", 20_000, _CHAT, lambda n: chat_body(messages=[user("a")] * n)
    yield "tools", 512, _CHAT, tools
    yield "choices", 16, _CHAT, lambda n: chat_body(n=n)
    yield "top_logprobs", 100, _CHAT, lambda n: chat_body(logprobs=True, top_logprobs=n)
    yield "images", 500, _CHAT, lambda n: images(n, 64, 64 * 64)
    yield "pixels", 130_000_000, _CHAT, lambda n: images(1, 10_000, n)
    yield "characters in a banned phrase", 200, _CHAT, lambda n: chat_body(banned_strings=["a" * n])
    grammar = 'root ::= "a"'
    yield (
        "characters in a grammar",
        10**6,
        _CHAT,
        lambda n: chat_body(grammar_string=grammar.ljust(n)),
    )
    yield "characters in a template", 200_000, _CHAT, long_template
    yield "texts to embed", 2048, "/v1/embeddings", lambda n: chat_body(input=["a"] * n)
    building = "{%% set x = 'a' * %d %%}"
    yield "characters that a template builds", 32 * 10**6, _CHAT, lambda n: template(building % n)
    yield "characters in a document", 8 * 10**6, "/ui/files?name=a.txt", lambda n: b"a" * n
    yield "bytes in a DOCX, unpacked", 2 * 10**8, "/ui/files?name=a.docx", docx
    yield "bytes in an attachment", 10**8, "/ui/files?name=a.txt", lambda n: b"a" * n
    yield "pages in a PDF", 10_000, "/ui/files?name=a.pdf", blank_pdf
    review = "/ui/mcp-servers/review"
    yield "characters of MCP servers", 10**6, review, lambda n: mcp_servers(1, length=n)
    yield "MCP servers", 64, review, mcp_servers
    yield "characters in an MCP server's name", 100, review, lambda n: mcp_servers(1, digits=n)
    yield "characters in a project's name", 200, "/ui/projects", lambda n: chat_body(name="a" * n)
    yield "compared replies", 3, "/ui/send", comparison
    dataset = "/ui/training/files?name=a.jsonl"
    yield "records in a dataset", 200_000, dataset, lambda n: b'{"text": "a"}\n' * n
    yield "models to evaluate", 16, "/ui/evaluations/chats", evaluation


def announce(port: int, route: str, length: int) -> int:
    """The status for a body of that length, which is never sent."""
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=_CAP_SECONDS)) as connection:
        connection.request("POST", route, headers={"Content-Length": str(length)})
        return connection.getresponse().status


def main() -> None:
    with TemporaryDirectory() as data, scripted_server(Path(data)) as server:
        url, process = f"http://127.0.0.1:{server.port}", psutil.Process(server.pid)
        cap = process.memory_info().data + _CAP_BYTES
        process.rlimit(psutil.RLIMIT_DATA, (cap, cap))

        def send(title: str, route: str, body: bytes) -> tuple[int, str]:
            start = time.perf_counter()
            headers = {"Content-Type": "application/json"}
            answer = httpx2.post(url + route, content=body, headers=headers, timeout=_CAP_SECONDS)
            message = "" if answer.is_success else answer.text[:150]
            print(f"{title}: {answer.status_code} in {time.perf_counter() - start:.2f} s {message}")
            return answer.status_code, message

        failed = []
        for name, limit, route, body in limits():
            at, past = (send(f"{n:,} {name}", route, body(n)) for n in (limit, limit + 1))
            passed = _LATER_REFUSALS[name] in at[1] if name in _LATER_REFUSALS else at[0] == 200
            if not passed or past[0] // 100 != 4 or past == at:
                failed.append(name)
        if announce(server.port, "/ui/import?name=a", 2 * 10**9 + 1) != 413:
            failed.append("import")
        endless = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
        if send("A template that never ends", _CHAT, template(endless))[0] != 400:
            failed.append("time")
    sys.exit(f"Not enforced: {', '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
