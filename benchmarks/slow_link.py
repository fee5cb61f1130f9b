"""A loopback relay that delays each request. It parses nothing, so it takes little from the cores."""

from __future__ import annotations

import re
import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /")


class SlowLink(socketserver.ThreadingTCPServer):
    daemon_threads, request_queue_size = True, 256

    def __init__(self, port: int, latency: float) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._port, self._latency = port, latency
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests: list[bytes] = []

    def finish_request(self, request: socket.socket, client_address: object) -> None:
        with socket.create_connection(("127.0.0.1", self._port)) as server:
            threading.Thread(target=self._pass_on, args=(server, request), daemon=True).start()
            self._pass_on(request, server)

    def _pass_on(self, source: socket.socket, target: socket.socket) -> None:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if line := _REQUEST_LINE.match(data):
                    self.requests.append(line[1])
                    time.sleep(self._latency)
                target.sendall(data)
        with suppress(OSError):  # Or a client would wait on a connection that the server has closed.
            target.shutdown(socket.SHUT_WR)


@contextmanager
def slow_link(port: int, latency: float) -> Iterator[SlowLink]:
    with SlowLink(port, latency) as link:
        threading.Thread(target=link.serve_forever, daemon=True).start()
        try:
            yield link
        finally:
            link.shutdown()
