"""Models, aliases, errors and warnings."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pca_client import Client, PCAError, PCAWarning

from tests.support import KEY, WINE_COLUMNS, WINE_ROWS, assert_close, oracle


def test_an_appended_model_has_the_variance_of_all_the_rows(remote):
    first = remote.fit(WINE_ROWS[:100], n_components=2, tags=["a", "b ü"])
    both = first.append(WINE_ROWS[100:])
    assert (both.parents, both.n_samples, both.tags, both.growable) == ([first.id], 178, ["a", "b ü"], True)
    assert_close(both.variance()["explained_variance"], oracle(WINE_ROWS)[0].explained_variance_)
    assert not hasattr(both, "loading")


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


def test_the_key_is_given_or_comes_from_the_environment(keyed_server, monkeypatch):
    with Client(keyed_server.url) as client, pytest.raises(PCAError, match="401"):
        client.fit(np.zeros((500_000, 4)))  # refused while it is still being sent
    with Client(keyed_server.url, f"{KEY}\n") as client:
        model = client.fit(WINE_ROWS)
    monkeypatch.setenv("PCA_CLIENT_KEY", KEY)
    with Client(f"{keyed_server.url}/") as client:
        assert client.model(model.id).info == model.info


def test_errors_and_warnings_name_their_columns_and_a_remedy_gives_keywords(remote):
    frame = pd.DataFrame(np.tile(WINE_ROWS, (60, 1)), columns=WINE_COLUMNS)
    frame.loc[3, "hue"] = np.nan
    with pytest.raises(PCAError) as caught:
        remote.fit(frame)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.columns == ["hue"]
    with pytest.warns(PCAWarning):
        model = remote.fit(frame, **error.remedies[0].options)
    with pytest.warns(PCAWarning, match="values_filled") as warned:
        model.transform(frame, missing="mean")
    assert warned[0].message.columns == ["hue"]


def test_long_lists_of_columns_travel_in_the_body(remote):
    names = [f'gène "{number}" & more' for number in range(6000)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 6000)), columns=names)
    chosen = frame.columns[:0:-1]
    model = remote.fit(frame, feature_columns=chosen, n_components=2, whiten=True)
    assert (model.columns, model.whiten) == (list(chosen), True)
    assert model.derive(feature_columns=chosen[1:], whiten=False).columns == list(chosen[1:])


def test_a_model_shows_its_variance_and_keeps_names_as_text(remote):
    with pytest.warns(PCAWarning):
        model = remote.fit(pd.DataFrame(WINE_ROWS).assign(**{"<b>": 1.0}), n_components=2)
    assert all(text in model._repr_html_() for text in ("PC2", "36.2%", "55.4%", "&lt;b&gt;"))
