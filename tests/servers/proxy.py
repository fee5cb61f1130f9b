"""An HTTP proxy in front of one of our servers, which records requests and can spoil them."""

import http.client
import json
import socket
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from .process import HOST

# Faults that `Proxy.intercept` may return.
INTERNAL_ERROR, UNAVAILABLE, FORBIDDEN = 500, 503, 403
DROP = "close the connection without asking the server"
CUT = "let the server act, then close the connection halfway through its answer"

_PER_CONNECTION = {"connection", "content-length", "transfer-encoding"}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: http.client.HTTPMessage
    body: bytes = field(repr=False)
    client: str  # Its address.


@dataclass(frozen=True)
class Reply:
    """A fault: answer with this JSON, without asking the server."""

    status: int
    content: dict


@dataclass(frozen=True)
class Rewrite:
    """A fault: let the server act, then have `change` edit its JSON answer in place."""

    change: Callable[[dict], object]


class Proxy(ThreadingHTTPServer):
    """`intercept(request)` runs before each request is passed on, and returns a fault or None."""

    request_queue_size = 256

    def __init__(self, server_port, address):
        super().__init__((address, 0), _Handler)
        self.upstream_port = server_port
        self.url = f"http://{address}:{self.server_port}"
        self.reset()

    def reset(self):
        self.requests = []
        self.intercept = lambda request: None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = http.client.HTTPConnection(HOST, self.server.upstream_port)
        with suppress(ConnectionError):
            super().handle()
        self.upstream.close()

    def log_message(self, *arguments):
        pass

    def _relay(self):
        body = self._body()
        target = urlsplit(self.path)
        query = dict(parse_qsl(target.query, keep_blank_values=True))
        request = Request(
            self.command, unquote(target.path), query, self.headers, body, self.client_address[0]
        )
        self.server.requests.append(request)
        fault = self.server.intercept(request)
        if isinstance(fault, int):
            self._answer(fault, [], 0)
        elif isinstance(fault, Reply):
            data = json.dumps(fault.content).encode()
            self._answer(fault.status, [("Content-Type", "application/json")], len(data))
            self.wfile.write(data)
        elif fault != DROP:
            self._forward(body, fault)
        if fault in (DROP, CUT):
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = _relay

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            body = self.rfile.read(size := int(self.headers["Content-Length"] or 0))
            if len(body) < size:
                raise ConnectionError("The client died, and the server would wait for the rest.")
            return body
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _forward(self, body, fault):
        # The Host header stays, since S3's signature covers it.
        headers = {name: value for name, value in self.headers.items() if name.lower() != "transfer-encoding"}
        self.upstream.request(self.command, self.path, body or None, headers)
        response = self.upstream.getresponse()
        data = response.read()
        if response.status >= 400:
            self.upstream.close()  # The server may hang up after refusing a body.
        cut, length = fault == CUT, response.getheader("Content-Length", len(data))
        if isinstance(fault, Rewrite) and response.status == 200:
            fault.change(content := json.loads(data))
            length = len(data := json.dumps(content).encode())
        if data or not cut:
            self._answer(response.status, response.getheaders(), length)
            self.wfile.write(data[: len(data) // 2] if cut else data)

    def _answer(self, status, headers, length):
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in _PER_CONNECTION:
                self.send_header(name, value)
        self.send_header("Content-Length", length)
        self.end_headers()


@contextmanager
def proxy_to(server_port, address=HOST):
    with Proxy(server_port, address) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
