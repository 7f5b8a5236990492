import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import Server  # noqa: E402


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with the default settings, for the tests that need no other."""
    with Server(tmp_path_factory.mktemp("models")) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    return server.client
