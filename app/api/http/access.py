"""Who may call: holders of keys or, with no keys, this machine alone and never on behalf of an unnamed site."""

import hmac
import ipaddress
import re
from collections.abc import Awaitable, Collection
from functools import lru_cache
from hashlib import sha256

from starlette.types import ASGIApp, Receive, Scope, Send

from app.errors import Forbidden, Unauthenticated
from app.logs import key_fingerprint
from app.settings import Settings

# The headers in which a proxy names its callers, and how to find them there. Forwarded is RFC 7239.
_LISTED = re.compile(rb"[^,\s]+")
_PROXY_HEADERS = {
    b"forwarded": re.compile(rb'for\s*=\s*"?([^",;\s]*)', re.IGNORECASE),
    b"x-forwarded-for": _LISTED,
    b"x-real-ip": _LISTED,
}


class Access:
    """Middleware. Every path needs a key unless it is named as public, or is part of the docs."""

    def __init__(self, app: ASGIApp, settings: Settings, public_paths: Collection[str]) -> None:
        self._app, self._settings = app, settings
        self._public_paths = {"/docs", "/openapi.json", *public_paths}
        kinds = (settings.read_only_api_keys, False), (settings.api_keys, True)
        self._keys = [(sha256(key.get_secret_value().encode()).digest(), full) for keys, full in kinds for key in keys]

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] == "http":
            headers, path = scope["state"]["headers"], scope["path"].removeprefix(scope.get("root_path", ""))
            if not self._keys:
                self._check_origin(headers)
                self._check_host(headers.get(b"host", b""))
                if not self._settings.allow_anonymous:
                    _check_local(scope)
                scope["state"]["has_full_key"] = True
            elif not (path in self._public_paths or path.startswith("/docs/static/")):
                self._authenticate(scope, headers.get(b"authorization", b""))
        return self._app(scope, receive, send)

    def _authenticate(self, scope: Scope, authorization: bytes) -> None:
        scheme, _, key = authorization.partition(b" ")
        digest = sha256(key.strip()).digest()  # all of one length, so not even a key's length shows in the timing
        matches = [full for known, full in self._keys if hmac.compare_digest(known, digest)]
        if scheme.lower() != b"bearer" or not matches:
            detail = "This needs a valid API key. Send it as 'Authorization: Bearer KEY'."
            raise Unauthenticated("unauthenticated", detail)
        scope["state"].update(has_full_key=any(matches), key_digest=digest)
        key_fingerprint.set(digest[:4].hex())

    def _check_origin(self, headers: dict[bytes, bytes]) -> None:
        # A browser says outright whose request it is. An older one only names the page's origin.
        site, origin = headers.get(b"sec-fetch-site"), headers.get(b"origin", b"").lower()
        if site:
            is_own = site in (b"same-origin", b"none")
        else:
            is_own = not origin or origin.partition(b"://")[2] == headers.get(b"host", b"").lower()
        if not (is_own or origin.decode("latin-1") in self._settings.cors_origins):
            detail = "Without keys, no other site may call this service. Set PCA_API_KEYS or PCA_CORS_ORIGINS."
            raise Forbidden("cross_site", detail)

    def _check_host(self, header: bytes) -> None:
        """A page that points its own name at this address (DNS rebinding) still sends that name."""
        host, allowed = _without_port(header), self._settings.allowed_hosts
        if not (is_loopback(host) or host in allowed or (self._settings.allow_anonymous and not allowed)):
            detail = "Without keys the service answers only as localhost, 127.0.0.1 or a name in PCA_ALLOWED_HOSTS."
            raise Forbidden("not_loopback", f"{detail} Set PCA_API_KEYS, or add the name.")


def _check_local(scope: Scope) -> None:
    """Both ends of the connection must be this machine, and so must every caller that a proxy names."""
    hosts = [end[0] if end else "" for end in (scope.get("server"), scope.get("client"))]
    for name, value in scope["headers"]:
        if name in _PROXY_HEADERS:
            hosts += map(_without_port, _PROXY_HEADERS[name].findall(value))
    if not all(map(is_loopback, hosts)):
        raise Forbidden("not_loopback", "Without keys the service answers only this machine. Set PCA_API_KEYS.")


def require_full_key(scope: Scope) -> None:
    if not scope["state"].get("has_full_key"):
        detail = "A read-only key can read and apply models, but not this. Use one of PCA_API_KEYS."
        raise Forbidden("read_only_key", detail)


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=64)
def _without_port(address: bytes) -> str:
    host = address.decode("latin-1").lower()
    if host.startswith("[") or host.count(":") == 1:  # and not a bare IPv6 address
        name, _, port = host.rpartition(":")
        host = name if port.isdigit() else host
    return host.strip("[]").removesuffix(".")
