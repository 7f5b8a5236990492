"""Keys, and the rules for a service without any."""

import asyncio
import re

import pytest

from app.api.application import ROUTERS
from app.api.http.access import Access
from app.api.http.operations import Operation
from app.errors import Forbidden
from app.settings import Settings
from tests.support import Server, answer, problem

ROWS = [[1, 2], [2, 1], [3, 5], [4, 3]]
FULL, SPARE, READ = "full-0123456789", "spare-0123456789", "read-0123456789"
ORIGIN = "https://app.example"

# Written out, so that opening a route takes a change here as well as in its declaration.
PUBLIC = re.compile(r"GET /(|health/live|health/ready|metrics|page/.*)")
READ_ONLY = re.compile(
    r"GET /v1/(models|aliases|jobs)(/\{\w+\})?"
    r"|GET /v1/models/\{model\}/(variance|components|loadings|diagnostics|plots/\{kind\}|report|onnx|regression)"
    r"|POST /v1/models/\{model\}/(transform|inverse-transform|reconstruct|impute|predict|recommend|recall)(/file)?"
    r"|POST /v1/models/\{model\}/(anomalies|contributions|drift|associations|plots/\{kind\}|report)(/file)?"
    r"|POST /(v1/tables/preview|page/models/\{model\}/points)(/file)?"
)
ROUTES = [f"{route.method} {path}" for router in ROUTERS for route in router.operations for path in route.paths]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    keys = {"PCA_API_KEYS": f"{FULL}, {SPARE},", "PCA_READ_ONLY_API_KEYS": READ, "PCA_CORS_ORIGINS": ORIGIN}
    with Server(tmp_path_factory.mktemp("keyed"), **keys) as server:
        yield server


@pytest.mark.parametrize("route", ROUTES)
def test_a_route_needs_a_full_key_unless_it_is_known_to_need_less(keyed, route):
    method, path = re.sub(r"\{.*?\}", "none", route).split()
    statuses = [keyed.client.request(method, path, headers=key).status_code for key in ({}, bearer(READ), bearer(FULL))]
    refusals = [status if status in (401, 403) else None for status in statuses]
    if PUBLIC.fullmatch(route):
        assert refusals == [None, None, None]
    else:
        assert refusals == [401, None if READ_ONLY.fullmatch(route) else 403, None]


def test_a_new_route_is_closed():
    assert Operation("GET", "/v1/new", print, "getNew").access == "full"


def test_a_read_only_key_applies_what_a_full_key_made(keyed):
    model = keyed.client.fit(ROWS, headers={"authorization": f"bearer {SPARE}"})
    assert len(keyed.client.scores(model, ROWS, headers=bearer(READ))) == 4
    problem(keyed.client.delete(f"/v1/models/{model['id']}", headers=bearer(READ)), 403, "read_only_key")


@pytest.mark.parametrize("header", ["", "Bearer", FULL, f"Basic {FULL}", f"Bearer {FULL[:-1]}", b"Bearer \xff"])
def test_anything_but_a_whole_bearer_key_is_a_401(keyed, header):
    response = keyed.client.get("/v1/models", headers={"authorization": header})
    problem(response, 401, "unauthenticated")
    assert response.headers["www-authenticate"] == "Bearer"


def test_the_docs_need_no_key_and_lead_to_nothing_that_does(keyed):
    for path in "/docs", "/openapi.json", "/docs/static/swagger-ui.css":
        assert keyed.client.get(path).status_code == 200
    problem(keyed.client.get("/docs/static/%2e%2e/%2e%2e/v1/models"), 404)
    problem(keyed.client.get("/v1/unknown"), 401)


def test_with_keys_any_host_and_any_site_may_call(keyed):
    headers = bearer(READ) | {"host": "pca.example", "origin": "https://other.example", "sec-fetch-site": "cross-site"}
    answer(keyed.client.get("/v1/models", headers=headers))


def test_keys_are_never_logged_or_shown(keyed):
    texts = [keyed.client.get(f"/v1/{key}?key={key}", headers=bearer(key + "x")).text for key in (FULL, READ)]
    keyed.client.fit(ROWS, headers=bearer(FULL))
    assert "0123456789" not in "".join([*texts, keyed.client.get("/metrics").text, keyed.output])


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "localhost"},
        {"host": "LOCALHOST:8000"},
        {"host": "[::1]:8000"},
        {"host": "[::1]"},
        {"sec-fetch-site": "none"},
        {"host": "localhost:8000", "origin": "http://localhost:8000", "sec-fetch-site": "same-origin"},
        {"host": "localhost:8000", "origin": "http://localhost:8000"},
    ],
)
def test_without_keys_this_machine_may_call(client, headers):
    answer(client.get("/v1/models", headers=headers))


@pytest.mark.parametrize("host", ["pca.example", "localhost.example", "127.0.0.1.example:8000", "0.0.0.0", ""])
def test_without_keys_another_host_name_is_refused(client, host):
    for path in "/v1/models", "/health/live":
        assert "PCA_API_KEYS" in problem(client.get(path, headers={"host": host}), 403, "not_loopback")["detail"]


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"host": "localhost:8000", "origin": "http://localhost:3000"},
    ],
)
def test_without_keys_another_site_is_refused(client, headers):
    problem(client.try_fit(ROWS, headers=headers), 403, "cross_site")


def verdict(server="127.0.0.1", client="127.0.0.1", headers=(), **settings):
    """What the middleware makes of a request between two addresses, with no socket on either."""

    async def application(*_):
        pass

    scope = {"type": "http", "path": "/v1/models", "server": (server, 8000), "client": (client, 1), "state": {}}
    scope["headers"] = [(b"host", b"localhost"), *headers]
    scope["state"]["headers"] = dict(scope["headers"])
    try:
        asyncio.run(Access(application, Settings(**settings), ())(scope, None, None))
    except Forbidden as error:
        return error.code
    return "allowed"


def test_without_keys_both_ends_of_the_connection_must_be_loopback():
    assert verdict("::1", "::1") == verdict("::ffff:127.0.0.1", "::ffff:127.0.0.1") == "allowed"
    assert verdict(server="192.0.2.1") == verdict(client="192.0.2.2") == "not_loopback"


def test_allow_anonymous_admits_any_address_but_no_other_site():
    headers = [(b"host", b"pca.example"), (b"x-forwarded-for", b"192.0.2.3")]
    assert verdict("192.0.2.1", "192.0.2.2", headers, allow_anonymous=True) == "allowed"
    assert verdict(headers=[(b"sec-fetch-site", b"cross-site")], allow_anonymous=True) == "cross_site"


@pytest.mark.parametrize("anonymous", [False, True])
def test_allowed_hosts_are_answered_besides_loopback_and_no_others(anonymous):
    settings = {"allowed_hosts": "PCA.internal:80, [2001:db8::1]", "allow_anonymous": anonymous}
    for host in b"pca.internal", b"Pca.Internal.:8000", b"[2001:db8::1]:8000", b"localhost":
        assert verdict(headers=[(b"host", host)], **settings) == "allowed"
    for host in b"other.example", b"pca.internal.example", b"x.pca.internal", b"":
        assert verdict(headers=[(b"host", host)], **settings) == "not_loopback"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["x-forwarded-for: 127.0.0.1, ::1, 127.0.0.1:5000"], "allowed"),
        (['forwarded: for="[::1]:5000";proto=http, for=127.0.0.1;by=192.0.2.1'], "allowed"),
        (["x-forwarded-for: 127.0.0.1, 192.0.2.7"], "not_loopback"),
        (["x-forwarded-for: 192.0.2.7", "x-forwarded-for: 127.0.0.1"], "not_loopback"),
        (['forwarded: proto=https;For="[2001:db8::1]:5000"'], "not_loopback"),
        (["forwarded: for=unknown"], "not_loopback"),
        (["x-real-ip: 192.0.2.7"], "not_loopback"),
    ],
)
def test_without_keys_a_local_proxy_may_forward_only_this_machine(lines, expected):
    assert verdict(headers=[tuple(line.encode().split(b": ")) for line in lines]) == expected


def test_without_keys_a_named_origin_may_call():
    for origin, expected in (b"https://app.example", "allowed"), (b"http://app.example", "cross_site"):
        headers = [(b"origin", origin), (b"sec-fetch-site", b"cross-site")]
        assert verdict(headers=headers, cors_origins="https://App.example:443/") == expected


def test_a_named_origin_passes_the_preflight_without_a_key_and_can_read_answers_and_refusals(keyed):
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
    for origin, allowed in (ORIGIN, ORIGIN), ("https://other.example", None):
        response = keyed.client.options("/v1/models", headers=asking | {"origin": origin})
        assert response.headers.get("access-control-allow-origin") == allowed
    for key, status in (FULL, 201), ("wrong", 401):
        response = keyed.client.try_fit(ROWS, headers=bearer(key) | {"origin": ORIGIN})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (status, ORIGIN)
        assert "PCA-Model-Id" in response.headers["access-control-expose-headers"]


def test_settings_never_show_a_key():
    settings = Settings(api_keys=FULL, read_only_api_keys=READ)
    assert "0123456789" not in f"{settings} {settings!r} {settings.model_dump()} {settings.model_dump_json()}"
