"""A client that costs the shared cores as little as it can: requests are encoded once and sent on bare sockets."""

import contextlib
import http.client
import re
import selectors
import socket
import time
from dataclasses import dataclass
from pathlib import Path

import orjson

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Request:
    port: int
    path: str
    body: bytes | Path | None = None  # a file is for a body too large to hold
    media_type: str = "application/json"
    bytes_per_second: float | None = None  # to stand for a network

    @property
    def head(self):
        size = self.body.stat().st_size if isinstance(self.body, Path) else len(self.body or b"")
        return (
            f"{'GET' if self.body is None else 'POST'} {self.path} HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\n"
            f"Content-Type: {self.media_type}\r\nContent-Length: {size}\r\n\r\n"
        ).encode()

    def send(self):
        with self._connect() as connection:
            connection.sendall(self.head)
            if isinstance(self.body, Path):
                with self.body.open("rb") as file:
                    connection.sendfile(file)
            elif self.bytes_per_second:
                self._send_paced(connection)
            else:
                connection.sendall(self.body or b"")
            with http.client.HTTPResponse(connection) as response:
                response.begin()
                answer = response.read()
        if response.status >= 300:
            raise http.client.HTTPException(f"{self.path} answered {response.status}: {answer[:500]}")
        return answer

    def _send_paced(self, connection):
        start, body = time.perf_counter(), memoryview(self.body)
        for offset in range(0, len(body), 1 << 20):
            time.sleep(max(start + offset / self.bytes_per_second - time.perf_counter(), 0))
            connection.sendall(body[offset : offset + (1 << 20)])

    def json(self):
        return orjson.loads(self.send())

    def flood(self, connections, seconds):
        """Keep one small request under way on each connection. Gives the rate, and the answer that all got."""
        message, expected = self.head + (self.body or b""), self.send()
        with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
            for _ in range(connections):
                connection = stack.enter_context(self._connect())
                connection.settimeout(None)  # a timeout would add a poll to every call
                selector.register(connection, selectors.EVENT_READ, bytearray())
                connection.sendall(message)
            count, start, spent = 0, time.perf_counter(), time.thread_time()
            while (elapsed := time.perf_counter() - start) < seconds:
                for (connection, _, _, received), _ in selector.select(seconds):
                    received += connection.recv(1 << 16)
                    head, _, body = received.partition(b"\r\n\r\n")
                    if body == expected:
                        count += 1
                        received.clear()
                        connection.sendall(message)
                    elif not received or (body and len(body) >= int(_LENGTH.search(head)[1])):
                        raise http.client.HTTPException(f"{self.path} changed its answer: {received[:500]}")
        if time.thread_time() - spent > 0.9 * elapsed:
            raise SystemExit("The client was busy all the time, so the rate would be its own and not the server's.")
        return count / elapsed, expected

    def _connect(self):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=300)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
