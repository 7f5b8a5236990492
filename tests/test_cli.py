"""Starting the service, and what the operator is told when it cannot start."""

import os
import re
import signal
import socket

import httpx
import pytest

from app import __version__
from app.settings import Settings, read_settings
from tests.support import BIN, ROOT, WINE, Client, Process, Server, free_port, problem, wait_until


def run(*arguments, **environment):
    with Process(BIN / "pca-service", *arguments, environment=environment) as command:
        return command.process.wait(60), command.output


@pytest.fixture
def refusal(tmp_path):
    """What `serve` says as it gives up. Its port is taken, so that a missing guard still opens nothing."""

    def serve(*flags, **environment):
        status, output = run("serve", *flags, PCA_PORT=taken.getsockname()[1], PCA_DATA_DIR=tmp_path, **environment)
        assert status != 0
        assert "Traceback" not in output
        return output

    with socket.create_server(("127.0.0.1", 0)) as taken:
        yield serve


def test_the_version_is_printed():
    assert run("--version") == (0, f"{__version__}\n")


def test_every_bad_setting_is_named_and_no_value_is_shown(refusal):
    output = refusal("--workers", "0", PCA_MAX_UPLOAD_BYTES="4GB", PCA_STORE_URL="ftp://user:secret@store")
    names = {line.partition(":")[0] for line in output.splitlines()}
    assert names == {"PCA_WORKERS", "PCA_MAX_UPLOAD_BYTES", "PCA_STORE_URL"}
    assert "secret" not in output


def test_a_misspelt_setting_stops_the_start_and_its_value_is_not_shown(refusal):
    assert refusal(PCA_API_KEY="secret") == "PCA_API_KEY is not a setting. Did you mean PCA_API_KEYS?\n"


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("pca_apikeys", "PCA_API_KEYS"),
        ("PCA_API_KEYS ", "PCA_API_KEYS"),
        ("PCA-API-KEYS", "PCA_API_KEYS"),
        ("PCA_READONLY_KEYS", "PCA_READ_ONLY_API_KEYS"),
        ("PCA_MEMORY", "PCA_MEMORY_BYTES"),
        ("PCA_CORS_ORIGIN", "PCA_CORS_ORIGINS"),
    ],
)
def test_a_misspelt_setting_is_told_which_was_meant(monkeypatch, name, meant):
    monkeypatch.setenv(name, "1")
    with pytest.raises(SystemExit, match=f"Did you mean {meant}"):
        read_settings()


def test_the_variables_of_kubernetes_and_of_other_programs_are_ignored(monkeypatch):
    links = {"PORT": "tcp://10.0.0.1:80", "SERVICE_HOST": "10.0.0.1", "SERVICE_PORT": "80", "SERVICE_PORT_HTTP": "80"}
    links |= {"PORT_80_TCP": "tcp://10.0.0.1:80", "PORT_80_TCP_PORT": "80", "PORT_80_TCP_ADDR": "10.0.0.1"}
    for service in "PCA", "PCA_API", "PCA_WORKER", "PCA_DASK_SCHEDULER":
        for name, value in links.items():
            monkeypatch.setenv(f"{service}_{name}", value)
    for name in "PCA_CLIENT_KEY", "PCA_URL", "PCAP_PORT":
        monkeypatch.setenv(name, "1")
    assert read_settings().port == 8000


@pytest.mark.parametrize(
    ("name", "value"),
    [("CORS_ORIGINS", "*"), ("CORS_ORIGINS", "app.example"), ("ALLOWED_HOSTS", "*"), ("ALLOWED_HOSTS", "http://pca")],
)
def test_an_origin_or_a_host_that_would_match_nothing_or_everyone_is_refused(monkeypatch, name, value):
    monkeypatch.setenv(f"PCA_{name}", value)
    with pytest.raises(SystemExit, match=f"^PCA_{name}"):
        read_settings()


def test_workers_end_with_a_parent_that_is_killed(tmp_path):
    def is_closed():
        with socket.socket() as link:
            return link.connect_ex(("127.0.0.1", server.port)) != 0

    with Server(tmp_path, "--workers", "2") as server:
        server.process.kill()
        try:
            wait_until(is_closed)
        finally:
            os.killpg(server.process.pid, signal.SIGKILL)


def test_without_keys_no_other_address_is_listened_on(refusal):
    assert "PCA_API_KEYS" in refusal("--host", "0.0.0.0", PCA_API_KEYS=" , ")


def test_a_data_folder_that_cannot_be_used_is_named(refusal, tmp_path):
    (tmp_path / "file").touch()
    output = refusal("--data-dir", tmp_path / "file" / "models", "--workers", "2")
    assert str(tmp_path / "file" / "models") in output
    assert "PCA_DATA_DIR" in output


def test_settings_that_contradict_each_other_are_named(refusal, tmp_path):
    assert "PCA_JOB_ROOTS" in refusal(PCA_JOB_ROOTS=tmp_path)


def test_a_port_in_use_is_said_so(refusal):
    assert "address already in use" in refusal().lower()


def test_the_probe_succeeds_only_where_a_service_is_ready(server):
    assert run("probe", PCA_PORT=server.port) == (0, "")
    status, output = run("probe", "--port", free_port())
    assert status == 1
    assert output.startswith("Not ready")


def test_uvicorn_serves_the_application_under_the_same_rules_with_models_in_the_users_folder(tmp_path):
    def is_live():
        try:
            return client.get("/health/live").is_success
        except httpx.TransportError:
            return False

    port, home = free_port(), {"HOME": tmp_path, "XDG_DATA_HOME": ""}
    with (
        Process(BIN / "uvicorn", "app.main:app", "--port", port, environment=home),
        Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        wait_until(is_live)
        model = client.fit(WINE)
        assert len(client.scores(model, WINE)) == 178
        problem(client.get("/v1/models", headers={"host": "pca.example"}), 403)
    assert list(tmp_path.glob(f"**/pca-service/models/{model['id']}/*.joblib"))


def test_the_operators_page_lists_exactly_the_settings():
    listed = re.findall(r"^\| `PCA_(\w+)` \|", (ROOT / "docs" / "operating.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(name.upper() for name in Settings.model_fields)
