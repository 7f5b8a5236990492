"""The recipes in docs/growing-models.md, run as they are printed."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.core.tables import correlated
from tests.support import ROOT, WINE_ROWS, answer, assert_close, oracle

SETUP, DAILY_UPDATE, SHARDS, NUMPY_ALONE = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs" / "growing-models.md").read_text(), re.DOTALL
)


@pytest.fixture
def run(server, monkeypatch):
    """Runs a recipe after the block that they share, and gives its variables."""
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("SERVICE_URL", server.url)
    monkeypatch.setenv("no_proxy", "*")
    variables = {}
    exec(SETUP, variables)

    def run(recipe):
        exec(recipe, variables)
        return variables

    yield run
    variables["api"].close()


def test_the_daily_update_rolls_back_to_the_day_before(client, run):
    scores = run(DAILY_UPDATE)["scores"]
    assert_close(scores["data"], oracle(WINE_ROWS[:140], n_components=3)[1][:5])
    assert answer(client.get("/v1/aliases/production"))["model_id"] == scores["model_id"]


def test_daily_updates_at_once_lose_no_batch(client, run):
    variables = run(DAILY_UPDATE)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(variables["update"], "abcd", [variables["lines"][:10]] * 4))
    assert answer(client.get("/v1/models/production"))["n_samples"] == 140 + 40


def test_merged_shards_equal_one_fit_and_outlive_the_shards(client, run):
    assert_close(client.scores(run(SHARDS)["merged"], WINE_ROWS), oracle(WINE_ROWS, n_components=10)[1])


def test_numpy_alone_gives_the_scores_of_the_service(client, run):
    variables = run(NUMPY_ALONE)
    assert_close(variables["scores"], client.scores(variables["model"], WINE_ROWS))
    rows = correlated(5, 9) + 1.7e12
    model = client.fit(rows, scaling="pareto")
    assert_close(variables["transform"](client.part(model, "export"), rows), client.scores(model, rows))
