import pytest
from pca_client import Client


@pytest.fixture
def remote(server):
    with Client(server.url) as client:
        yield client
