"""Who may call: holders of keys or, with no keys, this machine alone and never on behalf of another site."""

import hashlib
import hmac
import ipaddress
from collections.abc import Collection
from functools import lru_cache

from starlette.types import ASGIApp, Receive, Scope, Send

from app.errors import Forbidden, Unauthenticated
from app.logs import key_fingerprint
from app.settings import Settings


class Access:
    """Middleware. Every path needs a key unless it is named as public."""

    def __init__(
        self, app: ASGIApp, settings: Settings, public_paths: Collection[str], public_folders: tuple[str, ...]
    ) -> None:
        self._app = app
        self._settings = settings
        self._public_paths, self._public_folders = frozenset(public_paths), public_folders
        kinds = (settings.read_only_api_keys, False), (settings.api_keys, True)
        self._keys = [(_digest(key.get_secret_value().encode()), full) for keys, full in kinds for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            headers = dict(scope["headers"])
            if not self._keys:
                self._check_keyless(scope, headers)
                scope["state"]["has_full_key"] = True
            elif not self._is_public(scope["path"].removeprefix(scope.get("root_path", ""))):
                self._authenticate(scope, headers.get(b"authorization", b""))
        await self._app(scope, receive, send)

    def _is_public(self, path: str) -> bool:
        return path in self._public_paths or path.startswith(self._public_folders)

    def _authenticate(self, scope: Scope, authorization: bytes) -> None:
        scheme, _, key = authorization.partition(b" ")
        digest = _digest(key.strip())  # digests all have one length, so not even a key's length shows in the timing
        matches = [full for known, full in self._keys if hmac.compare_digest(known, digest)]
        if scheme.lower() != b"bearer" or not matches:
            raise Unauthenticated(
                "unauthenticated", "This needs a valid API key. Send it as 'Authorization: Bearer KEY'."
            )
        scope["state"].update(has_full_key=any(matches), key_digest=digest)
        key_fingerprint.set(digest[:4].hex())

    def _check_keyless(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        host, origin = headers.get(b"host", b"").lower(), headers.get(b"origin")
        # A browser says outright whose request it is. An older one only names the page's origin.
        site = headers.get(b"sec-fetch-site")
        if site not in (None, b"same-origin", b"none") or (
            origin and not site and origin.lower().partition(b"://")[2] != host
        ):
            raise Forbidden("cross_site", "Without keys, no other site may call this service. Set PCA_API_KEYS.")
        if self._settings.allow_anonymous:
            return
        ends = (end[0] if end else "" for end in (scope.get("server"), scope.get("client")))
        if not (all(map(is_loopback, ends)) and _names_loopback(host)):
            detail = (
                "Without keys the service answers only on this machine, as localhost or 127.0.0.1. Set PCA_API_KEYS."
            )
            raise Forbidden("not_loopback", detail)


def require_full_key(scope: Scope) -> None:
    if not scope["state"].get("has_full_key"):
        raise Forbidden(
            "read_only_key", "A read-only key can read and apply models, but not this. Use one of PCA_API_KEYS."
        )


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def _names_loopback(host: bytes) -> bool:
    name, _, port = host.rpartition(b":")
    return is_loopback((name if port.isdigit() else host).strip(b"[]").decode("latin-1"))


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
