"""Every kind of table goes to a real server, and the same kind comes back."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pca_client import PCAError, PCAWarning
from scipy import sparse

from tests.support import WINE, WINE_COLUMNS, WINE_ROWS, assert_close, oracle

SCORES = oracle(WINE_ROWS)[1][:, :2]
FRAME = pd.DataFrame(WINE_ROWS, columns=WINE_COLUMNS)


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        (WINE_ROWS, np.ndarray),
        (np.asfortranarray(WINE_ROWS), np.ndarray),
        (np.repeat(WINE_ROWS, 2, axis=1)[:, ::2], np.ndarray),
        (WINE_ROWS.astype(object), np.ndarray),
        (WINE_ROWS.tolist(), np.ndarray),
        (sparse.csr_matrix(WINE_ROWS), np.ndarray),
        (sparse.lil_array(WINE_ROWS), np.ndarray),
        (FRAME, pd.DataFrame),
        (FRAME.convert_dtypes(), pd.DataFrame),
        (FRAME.astype(pd.SparseDtype(float, 0)), pd.DataFrame),
        (pl.from_pandas(FRAME), pl.DataFrame),
        (pa.table(FRAME), pa.Table),
    ],
)
def test_scores_are_of_the_kind_that_was_sent(remote, table, kind):
    model = remote.fit(table, n_components=13)
    scores = model.transform(table, n_components=2)
    assert type(scores) is kind
    assert_close(scores, SCORES)
    assert_close(model.inverse_transform(model.transform(table)), WINE_ROWS)


def test_a_table_of_many_chunks_arrives_whole(remote, tmp_path):
    rows = np.random.default_rng(0).normal(size=(40_000, 3)) * [1, 2, 3]
    np.save(path := tmp_path / "rows.npy", rows)
    model = remote.fit(rows, n_components=3)
    for table in rows, pd.DataFrame(rows, columns=model.columns), path:
        assert_close(model.reconstruct(table), rows)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7] * 178, name="alcohol"),
        pd.period_range("2020-01", periods=178, freq="M"),
        pd.MultiIndex.from_product([range(89), ["a", "b"]], names=["run", None]),
    ],
)
def test_an_index_is_kept_as_it_was(remote, index):
    frame = FRAME.set_axis(index)
    scores = remote.fit(frame, n_components=2).transform(frame[WINE_COLUMNS[::-1]])
    pd.testing.assert_frame_equal(scores, pd.DataFrame(SCORES, index, ["PC1", "PC2"]))


@pytest.mark.parametrize("names", [range(13), pd.MultiIndex.from_product([["a"], range(13)])])
def test_names_need_not_be_text(remote, names):
    frame = FRAME.set_axis(names, axis=1)
    model = remote.fit(frame, feature_columns=frame.columns[:3], n_components=np.int64(3), whiten=np.True_)
    restored = model.reconstruct(frame)
    assert list(restored.columns) == list(names)[:3]
    assert_close(restored, WINE_ROWS[:, :3])


def test_labels_come_back_in_their_own_types(remote):
    labels = pd.DataFrame(
        {
            "kind": pd.Categorical(["=a", " b"] * 89),
            "day": pd.date_range("2026-01-01", periods=178, tz="UTC"),
            "lot": range(2**60, 2**60 + 178),
        }
    )
    frame = labels.join(FRAME)
    model = remote.fit(frame, label_columns=labels.columns)
    pd.testing.assert_frame_equal(model.transform(frame)[labels.columns], labels)
    assert model.transform(polars := pl.from_pandas(frame))[:, :3].equals(polars[:, :3])


def test_categories_are_analysed_and_imputed(remote):
    frame = FRAME.assign(cultivar=pd.Categorical.from_codes([0] * 59 + [1] * 71 + [2] * 48, ["a", "b", "c"]))
    model = remote.fit(frame, categorical_columns="cultivar")
    assert model.columns[13:] == ["cultivar=a", "cultivar=b", "cultivar=c"]
    with pytest.warns(PCAWarning, match="values_"):
        filled = model.impute(frame.assign(cultivar=frame["cultivar"].where(frame.index > 0)))
    assert filled["cultivar"][0] == "a"


def test_vectors_come_back_as_vectors(remote):
    rows = WINE_ROWS.astype(np.float32)
    frame = pd.DataFrame({"embedding": list(rows)})
    model = remote.fit(frame, center=False, n_components=2)
    expected = model.transform(rows)
    assert_close(np.abs(expected), np.abs(rows @ np.linalg.svd(rows.astype(float))[2][:2].T))
    assert_close(np.stack(model.transform(frame, dtype="float64")["embedding"]), expected)
    short = model.transform(pl.DataFrame({"embedding": rows}))
    assert short.schema == {"embedding": pl.Array(pl.Float32, 2)}


@pytest.mark.parametrize(
    "table",
    [np.ma.masked_equal(WINE_ROWS, 1065), FRAME.where(FRAME != 1065), FRAME.where(FRAME != 1065).convert_dtypes()],
)
def test_a_gap_stays_a_gap(remote, table):
    with pytest.raises(PCAError) as caught:
        remote.fit(table)
    assert (caught.value.code, caught.value.errors[0]["row"]) == ("missing_value", 1)


def test_a_path_may_hold_any_format_and_its_labels_can_be_had(remote, tmp_path):
    (path := tmp_path / "wine").write_bytes(gzip.compress(WINE))
    model = remote.fit(str(path), n_components=2, label_columns=["cultivar"])
    assert_close(model.transform(path), SCORES)
    assert model.transform(path, format="csv").startswith(b"cultivar,PC1,PC2")
    assert model.transform(path, format="json")["labels"]["cultivar"][0] == "class_0"


@pytest.mark.parametrize(
    ("table", "error", "words"),
    [
        (FRAME.set_axis([1, "1", *WINE_COLUMNS[2:]], axis=1), ValueError, "same name"),
        (pd.DataFrame({"mixed": [1.5, "n/a"]}), ValueError, "'mixed'"),
        (pl.LazyFrame({"a": [1, 2]}), TypeError, "LazyFrame"),
        (WINE_ROWS[0], PCAError, r"shape \(13,\)"),
        (WINE_ROWS + 1j, PCAError, "complex"),
        ("absent.csv", FileNotFoundError, "absent"),
        (".", ValueError, "not a regular file"),
    ],
)
def test_what_cannot_be_sent_says_why(remote, table, error, words):
    with pytest.raises(error, match=words):
        remote.fit(table)


def test_frames_lose_no_digit_without_pyarrow_and_nothing_else_is_loaded(server):
    program = """
import sys
sys.modules["pyarrow"] = None
from pca_client import Client
assert not {"pandas", "polars", "scipy", "sklearn", "app"} & sys.modules.keys()
import numpy as np, pandas as pd
frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 3)), index=range(50, 100)).assign(name="=a")
with Client(sys.argv[1]) as client:
    model = client.fit(frame, label_columns="name")
    pd.testing.assert_frame_equal(model.impute(frame)[frame.columns], frame, check_exact=True)
    import polars as pl
    polars = pl.DataFrame(frame[[0, 1, 2]].to_numpy(), ["0", "1", "2"], orient="row")
    assert model.impute(polars).equals(polars)
    frame.iloc[0, 0] = np.nan
    assert model.transform(frame, missing="drop")["PC1"].isna().tolist() == [True] + [False] * 49
"""
    run = subprocess.run([sys.executable, "-c", program, server.url], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
