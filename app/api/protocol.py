"""uvicorn's HTTP/1.1, mended for clients that offer an upgrade to HTTP/2, as Java's does by default."""

from httptools import HttpParserError, HttpParserUpgrade
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class Protocol(HttpToolsProtocol):
    """The parser stops at an offer and would lose the body, so the request is parsed again without the offer."""

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except HttpParserUpgrade as stop:
                data = self._head_without_offer() + data[stop.args[0] :] if self._should_upgrade() else b""
            except HttpParserError:
                self.send_400_response("This is not a valid HTTP/1.1 request.")
                return

    def _should_upgrade(self) -> bool:
        """While this holds, uvicorn does not start on the request."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def _head_without_offer(self) -> bytes:
        start = b"%s %s HTTP/%s\r\n" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        return start + b"".join(b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade") + b"\r\n"
