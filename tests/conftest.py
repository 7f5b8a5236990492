import os
import re
import subprocess
import uuid

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.cluster import BUCKET, ObjectStore  # noqa: E402
from tests.support import ROOT, Server  # noqa: E402


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with the default settings, for the tests that need no other."""
    with Server(tmp_path_factory.mktemp("models")) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture(scope="session")
def object_store(tmp_path_factory):
    with ObjectStore(tmp_path_factory.mktemp("weed")) as running:
        yield running


@pytest.fixture
def bucket(object_store, monkeypatch):
    """The address of an unused prefix in a bucket, which this process can reach too."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in object_store.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def follow(server, tmp_path, monkeypatch):
    """Runs a guide's shell blocks and then its Python ones, and gives the variables of the latter."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def follow(name, **variables):
        text = (ROOT / "docs" / name).read_text().replace("http://127.0.0.1:8000", server.url)
        shell, python = ("\n".join(re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL)) for kind in ("sh", "python"))
        subprocess.run(["sh", "-ec", shell], capture_output=True, check=True)
        exec(python, variables)
        return variables

    return follow
