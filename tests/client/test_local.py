"""A client with a private service."""

import gc
import sys
from importlib.metadata import PackageNotFoundError

import httpx
import pytest
from pca_client import Client
from pca_client.sklearn import RemotePCA

from tests.support import WINE_ROWS, Process, wait_until


def status(url):
    try:
        return httpx.get(f"{url}/v1/models", trust_env=False).status_code
    except httpx.TransportError:
        return None


def test_it_is_private_and_keeps_models_in_a_folder_that_it_is_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_text("raise SystemExit('the user has an app too')")
    with Client.local("models") as client:
        model_id = RemotePCA(client.url, 2, api_key=client.api_key).fit(WINE_ROWS).model_id_
        assert status(client.url) == 401
    assert status(client.url) is None

    client = Client.local("models")
    url, model = client.url, client.model(model_id)
    del client
    assert model.transform(WINE_ROWS).shape == (178, 2)
    del model
    gc.collect()
    assert status(url) is None


def test_it_ends_with_a_killed_owner_and_leaves_nothing(tmp_path):
    program = """
import time, pca_client
client = pca_client.Client.local()
client.fit([[1, 2], [2, 1], [3, 5]])
print(client.url)
time.sleep(600)
"""
    with Process(sys.executable, "-uc", program, environment={"TMPDIR": tmp_path}) as owner:
        url = wait_until(lambda: owner.output.endswith("\n") and owner.output).strip()
        assert any(tmp_path.rglob("*.joblib"))
    wait_until(lambda: status(url) is None and not any(tmp_path.iterdir()))


def test_a_service_that_cannot_start_says_why(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RuntimeError, match="cannot be made"):
        Client.local(tmp_path / "file")


def test_without_the_service_it_says_what_to_install(monkeypatch):
    def absent(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr("pca_client._local.version", absent)
    with pytest.raises(ImportError, match=r"pca-service.*pip install"):
        Client.local()
