"""Models, aliases, errors and warnings."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pca_client import Client, PCAError, PCAWarning

from tests.support import WINE_COLUMNS, WINE_ROWS, Server, assert_close, oracle


def test_an_appended_model_has_the_variance_of_all_the_rows(remote):
    first = remote.fit(WINE_ROWS[:100], n_components=2, tags=["a", "b ü"])
    both = first.append(WINE_ROWS[100:])
    assert (both.parents, both.n_samples, both.tags, both.growable) == ([first.id], 178, ["a", "b ü"], True)
    assert_close(both.variance()["explained_variance"], oracle(WINE_ROWS)[0].explained_variance_)
    assert not hasattr(both, "components")


def test_a_calibrated_model_finds_the_odd_row_and_its_drift(remote):
    model = remote.fit(pd.DataFrame(WINE_ROWS[::2], columns=WINE_COLUMNS), n_components=3)
    model = model.calibrate(WINE_ROWS[1::2], false_alarm_rate=0.1)
    frame = pd.DataFrame([WINE_ROWS.mean(axis=0)] * 2, ["usual", "odd"], WINE_COLUMNS)
    frame.loc["odd", "hue"] = 50
    found, from_array = model.anomalies(frame), model.anomalies(frame.to_numpy())
    assert found["is_anomaly"].to_dict() == {"usual": False, "odd": True}
    assert found.loc["odd", "top1_column"] == "hue"
    assert from_array["t2"][from_array["is_anomaly"]].tolist() == [found.loc["odd", "t2"]]
    assert model.drift(frame)["top_columns"][0]["column"] == "hue"


def test_an_alias_is_resolved_once_and_moves_only_on_its_condition(remote):
    one, two = (remote.fit(WINE_ROWS, n_components=count) for count in (1, 2))
    remote.set_alias("pinned", one, if_new=True)
    pinned = remote.model("pinned")
    remote.set_alias("pinned", two.id, if_match=pinned)
    assert pinned.transform(WINE_ROWS).shape == (178, 1)
    for refused in (
        lambda: remote.set_alias("pinned", one, if_new=True),
        lambda: remote.set_alias("pinned", one, if_match=one),
        lambda: remote.delete_alias("pinned", if_match=one),
    ):
        with pytest.raises(PCAError, match="412"):
            refused()
    assert remote.aliases()["pinned"] == two.id
    remote.delete_alias("pinned", if_match=two)
    assert "pinned" not in remote.aliases()


def test_a_callers_key_gives_the_same_model_again(remote):
    assert len({remote.fit(WINE_ROWS, idempotency_key="client-test").id for _ in range(2)}) == 1


def test_an_error_has_the_problems_members_and_pickles(remote):
    with pytest.raises(PCAError) as caught:
        remote.fit(WINE_ROWS, n_component=2)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.code) == (422, "unknown_option")
    assert "n_components" in error.detail


def test_warnings_have_their_messages_and_the_callers_line(remote):
    rows = np.vstack([WINE_ROWS, [np.nan] * 13])
    with pytest.warns(PCAWarning, match=r"rows_dropped: .*\b1 row") as fitting:
        model = remote.fit(rows, missing="drop")
    with pytest.warns(PCAWarning, match=r"rows_dropped: .*\b1 row") as applying:
        model.transform(rows, dtype="float16")
    assert [warning.filename for warning in (*fitting, *applying)] == [__file__] * 2
    with pytest.warns(PCAWarning, match="rows_dropped: .*format='json'"):
        model.transform(np.tile(rows, (60, 1)))


def test_the_key_is_given_or_comes_from_the_environment(tmp_path, monkeypatch):
    with Server(tmp_path, PCA_API_KEYS="secret") as server:
        with Client(server.url) as client, pytest.raises(PCAError, match="401"):
            client.fit(np.zeros((500_000, 4)))  # refused while it is still being sent
        with Client(server.url, "secret") as client:
            model = client.fit(WINE_ROWS)
        monkeypatch.setenv("PCA_CLIENT_KEY", "secret")
        with Client(f"{server.url}/") as client:
            assert client.model(model.id).info == model.info
