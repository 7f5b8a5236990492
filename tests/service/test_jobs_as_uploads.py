"""A job over many files and parts gives what one upload of all their rows gives."""

import io

import numpy as np
import polars as pl
import pytest

from tests.jobs_support import outcome, run, start
from tests.support import answer, assert_close, warning_codes

RANDOM = np.random.default_rng(3)
COUNTS = RANDOM.poisson(np.exp(RANDOM.normal(size=(603, 3)) @ RANDOM.normal(0, 0.3, (3, 12)) + 4))
FRAME = pl.DataFrame(COUNTS, schema=[f"gene {letter}" for letter in "abcdefghijkl"]).with_columns(
    level=np.log(COUNTS) @ RANDOM.normal(size=12) + RANDOM.normal(size=603),
    kind=np.where(COUNTS[:, 0] > np.median(COUNTS[:, 0]), "high", "low"),
)
GENES = {"feature_columns": FRAME.columns[:12]}


def parquet(frame):
    frame.write_parquet(content := io.BytesIO(), row_group_size=70)
    return content.getvalue()


def saved(frame, folder, kind="parquet"):
    """In three files, whose lengths are no multiples of the ten folds."""
    (folder / "in").mkdir()
    for number, part in enumerate(frame.iter_slices(-(-len(frame) // 3))):
        (folder / "in" / f"{number}.{kind}").write_bytes(
            parquet(part) if kind == "parquet" else part.write_csv().encode()
        )
    return str(folder / "in")


@pytest.fixture
def client(job_server):
    return job_server.client


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("csv", {}),
        ("csv", GENES | {"target_column": "level", "preprocess": "log1p"}),
        ("parquet", GENES | {"target_column": "kind"}),
        ("parquet", GENES | {"target_column": "level", "most_variable": 5}),
        ("parquet", GENES | {"preprocess": "cpm,log1p", "most_variable": 6, "scaling": "none"}),
        ("parquet", GENES | {"preprocess": "savgol:5:2:1,snv", "n_components": 3, "rotation": "oblimin"}),
        ("csv", {"categorical_columns": "kind", "outliers": "drop", "n_components": 4}),
    ],
)
def test_a_fit_job_gives_the_scores_limits_and_predictions_of_an_upload(client, job_folder, kind, options):
    table = FRAME.write_csv()
    job = run(client, "fit", source=saved(FRAME, job_folder, kind), **options)
    ours, expected = answer(client.get(f"/v1/models/{job['model_id']}")), client.fit(table, **options)
    assert (ours["columns"], warning_codes(job)) == (expected["columns"], warning_codes(expected))
    assert_close(client.scores(ours, table), client.scores(expected, table), 1e-7)
    alarms = [answer(client.apply(model, "anomalies", FRAME[:5].write_csv())) for model in (ours, expected)]
    for limit in "t2_limit", "q_limit":
        assert (alarms[0][limit] or 0) == pytest.approx(alarms[1][limit] or 0, rel=1e-6)
    if "target_column" in options:
        assert_close(client.part(ours, "regression")["cv_rmse"], client.part(expected, "regression")["cv_rmse"], 1e-8)
        assert_close(*(answer(client.apply(model, "predict", table))["data"] for model in (ours, expected)), 1e-8)


def test_a_code_for_missing_in_a_later_file_fails_a_fit_with_its_remedy(client, job_folder):
    source = saved(
        FRAME.with_columns(level=pl.when(pl.int_range(603) != 500).then("level").otherwise(-999)), job_folder
    )
    error = outcome(client, start(client, "fit", source=source))["error"]
    assert (error["status"], error["columns"]) == (422, ["level"])
    assert error["remedies"][0]["query"].startswith("na_values=-999")
    assert "suspect_value" in warning_codes(run(client, "fit", source=source, checks="warn"))


def test_a_total_row_at_the_end_of_the_last_file_is_left_out_of_a_fit_and_scored_with_a_warning(client, job_folder):
    numbers = FRAME.drop("kind")
    source = saved(pl.concat([numbers, numbers.sum()]), job_folder, "csv")
    model_id = run(client, "fit", source=source)["model_id"]
    assert answer(client.get(f"/v1/models/{model_id}"))["n_samples"] == len(numbers)
    job = run(client, "transform", model=model_id, source=source, destination=f"{job_folder}/out")
    assert list(warning_codes(job)) == ["total_row"]
    assert pl.read_parquet(job_folder / "out" / "*.parquet")["PC1"].count() == len(numbers) + 1


def test_vectors_keep_their_width_in_bits_and_labels_their_types(client, job_folder):
    frame = pl.DataFrame({"id": range(603), "embedding": RANDOM.normal(size=(603, 16)).astype(np.float32)})
    source = saved(frame, job_folder)
    model_id = run(client, "fit", source=source, n_components=4)["model_id"]
    assert answer(client.get(f"/v1/models/{model_id}"))["center"] is False
    run(client, "transform", model=model_id, source=source, destination=f"{job_folder}/out")
    scores = pl.read_parquet(job_folder / "out" / "*.parquet")
    assert scores.schema == {"id": pl.Int64, "embedding": pl.Array(pl.Float32, 4)}
    assert scores["id"].equals(frame["id"])
