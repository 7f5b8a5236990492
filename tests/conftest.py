import contextlib
import functools
import os
import re
import subprocess
import uuid

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, and starve the other xdist workers
pytest.register_assert_rewrite("tests.support")

from tests.cluster import BUCKET, ObjectStore  # noqa: E402
from tests.support import KEY, READ_KEY, ROOT, Server  # noqa: E402


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """`shared_server(PCA_X=...)` is the session's one server with those settings. Other tests' models are on it."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(
            lambda **settings: stack.enter_context(Server(tmp_path_factory.mktemp("models"), **settings))
        )


@pytest.fixture(scope="session")
def server(shared_server):
    """The default settings, for the tests that need no other."""
    return shared_server()


@pytest.fixture(scope="session")
def keyed_server(shared_server):
    """Takes KEY and READ_KEY. Its client sends KEY."""
    running = shared_server(PCA_API_KEYS=KEY, PCA_READ_ONLY_API_KEYS=READ_KEY)
    running.client.headers["Authorization"] = f"Bearer {KEY}"
    return running


@pytest.fixture(scope="session")
def job_root(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


@pytest.fixture(scope="session")
def job_server(shared_server, job_root):
    """Runs jobs under `job_root`, in parts so small that a short file has several."""
    return shared_server(PCA_JOB_ROOTS=job_root, PCA_JOB_PART_BYTES=4000)


@pytest.fixture
def job_folder(job_root):
    """An empty folder that `job_server` may read and write."""
    (folder := job_root / uuid.uuid4().hex).mkdir()
    return folder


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
