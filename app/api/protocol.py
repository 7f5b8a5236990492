"""uvicorn's HTTP/1.1, with three additions.

A request's headers have a deadline and a greatest size. An offer of HTTP/2, which Java's client makes by default, is
declined without losing the body. A large body can be read straight from the socket.

It overrides only callbacks that asyncio and httptools define. It does use uvicorn's attributes, which is why
pyproject.toml bounds uvicorn's version.
"""

import asyncio
import contextlib
import os
import socket
from collections.abc import Iterator
from itertools import chain

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from app.api.http.problems import problem_of
from app.errors import ServiceError
from app.tables.writers import to_json

_HEAD_BYTES = 65_535  # for the headers together, and again for the URL, of which httptools takes no more
_DRAIN_SECONDS = 5


class _Parser(HttpRequestParser):
    """httptools stops at an offer to upgrade. This keeps the bytes that follow, which uvicorn would drop."""

    unread: bytes | None = None

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        try:
            super().feed_data(data)
        except HttpParserUpgrade as stop:
            self.unread = data[stop.args[0] :]


class Protocol(HttpToolsProtocol):
    parser: _Parser
    url = b""
    _timer: asyncio.TimerHandle | None = None
    _is_in_headers = False
    _is_offer = False
    _is_refused = False
    _held_bytes = 0  # of an unfinished head or trailer, which the parser keeps in memory

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._header_seconds: float = self.app_state["service"].settings.body_timeout_seconds
        if self.scheme == "http":
            self.app_state = self.app_state | {"connection": self}  # which each request gets in its `state`
        self._restart_parser()
        self._close_after(self._header_seconds)

    def connection_lost(self, exc: Exception | None) -> None:
        self._close_after(None)
        self.app_state = {}  # which would otherwise be a reference cycle
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._held_bytes += len(data)
        super().data_received(data)
        if self._held_bytes > 2 * _HEAD_BYTES:
            self._refuse_head()
        if self._is_refused:
            return
        while self._is_offer and (rest := self.parser.unread) is not None:
            request = self._headers_without_offer() + rest
            self._restart_parser()
            super().data_received(request)
        # Any byte stops uvicorn's keep-alive timer, and only the end of an answer starts it again.
        if self.cycle is None or self.cycle.response_complete:
            if not self._is_in_headers:  # the rest of a refused body, or a blank line
                self._close_after(self.timeout_keep_alive)
            elif not self._timer:
                self._close_after(self._header_seconds)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_in_headers = True
        if self._timer and not self._is_refused:
            self._close_after(None)

    def on_headers_complete(self) -> None:
        if len(self.url) > _HEAD_BYTES or sum(map(len, chain.from_iterable(self.headers))) > _HEAD_BYTES:
            self._refuse_head()
        if self._is_refused:
            return
        self._is_in_headers, self._held_bytes = False, 0
        if self._timer:
            self._close_after(None)
        self._is_offer = self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers)
        if not self._is_offer:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        if not self._is_refused:
            super().on_body(body)

    def on_message_complete(self) -> None:
        self._held_bytes = 0
        if not (self._is_offer or self._is_refused):
            super().on_message_complete()

    def has_whole_body(self) -> bool:
        """Whether every request that has begun has arrived in full, so that `receive` will not wait."""
        return not self.cycle.more_body

    @contextlib.contextmanager
    def lend_socket(self) -> Iterator[socket.socket]:
        """For reading exactly the rest of a body of known length. Call it as soon as `receive` has returned.

        Through the parser and ASGI, each byte is copied four times, and all on the event loop. On two idle cores,
        a fit of a 400,000 × 100 .npy file takes 0.57 s that way and 0.38 s this way: a gain of 1.5 times.
        """
        self.flow.pause_reading()
        try:
            with socket.socket(fileno=os.dup(self.transport.get_extra_info("socket").fileno())) as duplicate:
                yield duplicate
            self._restart_parser()
        except BaseException:
            self.cycle.keep_alive = False  # since nobody knows where the next request would begin
            raise
        finally:
            self.cycle.more_body = False
            self.flow.resume_reading()

    def _refuse_head(self) -> None:
        """Answer, and drain the connection before closing it, since a reset would discard the answer."""
        if self._is_refused:
            return
        self._is_refused, self._is_in_headers = True, False
        if self.cycle and not self.cycle.response_complete:  # another answer is under way
            self.transport.close()
            return
        if len(self.url) > _HEAD_BYTES:
            status, error = 414, ServiceError("url_too_long", "The URL is over 64 KiB. Send the options in a form.")
        else:
            status, error = 431, ServiceError("headers_too_large", "The request's headers are over 64 KiB together.")
        body = to_json(problem_of(error, status))
        headers = b"connection: close\r\ncontent-type: application/problem+json\r\ncontent-length: %d" % len(body)
        self.transport.write(b"%b%b\r\n\r\n%b" % (STATUS_LINE[status], headers, body))
        self._close_after(_DRAIN_SECONDS)

    def _restart_parser(self) -> None:
        self.parser, self._is_offer = _Parser(self), False
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own parser has it

    def _headers_without_offer(self) -> bytes:
        start = b"%s %s HTTP/%s\r\n" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        return start + b"".join(b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade") + b"\r\n"

    def _close_after(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(seconds, self._time_out) if seconds else None

    def _time_out(self) -> None:
        if self._is_in_headers and not self.transport.is_closing():
            self.transport.write(b"HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
        self.transport.close()
