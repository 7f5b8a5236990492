"""Alarms with no option: their rate for every kind of model, the fit's own rows, and what never happened."""

import io

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from scipy.sparse import csr_array, save_npz

from tests.jobs_support import run
from tests.support import answer, assert_close, problem, warning_codes

BYTES = {"media_type": "application/octet-stream"}


def factors(count, width, seed=0, tails=None):
    random = np.random.default_rng(seed)
    shared, noise = (
        random.standard_t(tails, (count, n)) if tails else random.normal(size=(count, n)) for n in (4, width)
    )
    return shared * [3, 2, 1.5, 1] @ random.normal(size=(4, width)) + noise


def npy(rows):
    np.save(content := io.BytesIO(), rows)
    return content.getvalue()


def csv(rows, **more):
    return pl.DataFrame(rows).with_columns(**{name: pl.Series(cells) for name, cells in more.items()}).write_csv()


def fit(client, rows, **options):
    return client.fit(npy(rows), **BYTES, **options)


def alarms(client, model, rows, **options):
    table = (npy(rows), BYTES) if isinstance(rows, np.ndarray) else (rows, {})
    return answer(client.apply(model, "anomalies", table[0], **table[1], **options))


def flagged(client, model, rows, **options):
    return np.array(alarms(client, model, rows, **options)["is_anomaly"], float)


def assert_right(client, count, tables, model_of, least=0.001):
    """Over a few fits, about 1% of new rows are flagged, and nearly all of those with a tenth of their sensors off."""
    false, found = [], []
    for rows in tables:
        model, new = model_of(rows[:count]), rows[count:]
        false.append(flagged(client, model, new).mean())
        found.append(flagged(client, model, new[:50] + 8 * rows.std(axis=0) * (np.arange(new.shape[1]) % 10 == 0)))
    assert least <= np.mean(false) <= 0.03
    assert np.mean(found) > 0.95


@pytest.mark.parametrize(
    ("count", "width", "tails", "options"),
    [
        (30, 50, None, {}),
        (60, 400, 5, {}),
        (60, 400, None, {"n_components": 59}),
        (100, 20, None, {"n_components": 20}),
        (5000, 10, 3, {"scaling": "none"}),
        (200, 80, None, {"center": False, "n_components": 30}),
        (60, 400, None, {"solver": "truncated", "n_components": 20}),
        (300, 200, 5, {"solver": "truncated", "n_components": 4}),
    ],
    ids=str,
)
def test_one_new_row_in_a_hundred_is_flagged(client, count, width, tails, options):
    tables = (factors(count + 800, width, seed, tails) for seed in range(5))
    assert_right(client, count, tables, lambda rows: fit(client, rows, **options))


def test_a_time_series_gets_limits_for_its_future(client):
    tables = (lfilter([1], [1, -0.9], factors(1500, 20, seed), axis=0) for seed in range(5))
    assert_right(client, 500, tables, lambda rows: fit(client, rows))


@pytest.mark.parametrize("missing", ["mean", "estimate"])
@pytest.mark.parametrize(("count", "width", "lost"), [(400, 20, 0.03), (400, 20, 0.25), (100, 150, 0.3)])
def test_a_fit_with_missing_values_has_limits_for_complete_rows(client, count, width, lost, missing):
    def model_of(rows):
        return fit(client, np.where(np.random.default_rng(0).random(rows.shape) < lost, np.nan, rows), missing=missing)

    tables = (factors(count + 800, width, seed) for seed in range(3))
    assert_right(client, count, tables, model_of, least=0 if missing == "mean" and lost > 0.1 else 0.001)


def test_sparse_counts_often_change_a_constant_column_so_that_is_no_alarm(client):
    rows = np.random.default_rng(0).poisson(2 / np.arange(1, 801), (1500, 800)).astype(float)
    save_npz(content := io.BytesIO(), csr_array(rows[:500]))
    model = client.fit(content.getvalue(), **BYTES, solver="truncated", n_components=5, scaling="none")
    assert rows[500:, ~rows[:500].any(axis=0)].any(axis=1).mean() > 0.1
    assert 0.001 <= flagged(client, model, rows[500:]).mean() <= 0.03


@pytest.mark.parametrize("kind", ["derive", "append", "merge", "stored without limits"])
def test_children_and_older_models_get_limits(client, kind):
    def model_of(rows):
        if kind == "derive":
            return answer(client.post(f"/v1/models/{fit(client, rows)['id']}/derive", json={"n_components": 40}), 201)
        if kind == "append":
            return answer(client.apply(fit(client, rows[:30]), "append", rows[30:]), 201)
        if kind == "merge":
            parents = [fit(client, part)["id"] for part in np.split(rows, 2)]
            return answer(client.post("/v1/models/merge", json={"models": parents}), 201)
        document = client.part(model := fit(client, rows), "export")
        document["model"]["held_out_limits"] = None
        client.delete(f"/v1/models/{model['id']}")
        return answer(client.post("/v1/models/import", json=document), 201)

    tails = None if kind.startswith("stored") else 5
    assert_right(client, 200, (factors(1000, 80, seed, tails) for seed in range(5)), model_of)


def test_limits_survive_export_and_a_derive_that_changes_nothing(client):
    def limits(model):
        found = alarms(client, model, rows[:1])
        return pytest.approx([found["t2_limit"], found["q_limit"]], rel=1e-6)

    model = fit(client, rows := factors(100, 20, tails=4))
    before, document = limits(model), client.part(model, "export")
    assert (
        limits(answer(client.post(f"/v1/models/{model['id']}/derive", json={"whiten": True}), 201)) == before.expected
    )
    client.delete(f"/v1/models/{model['id']}")
    assert limits(answer(client.post("/v1/models/import", json=document), 201)) == before.expected


def test_a_job_of_many_parts_gets_limits(job_server, job_folder):
    rows, client = factors(6000, 6, tails=4).round(2), job_server.client
    (path := job_folder / "rows.csv").write_text(csv(rows[:3000]))
    model = {"id": run(client, "fit", source=str(path))["model_id"]}
    assert 0.004 < flagged(client, model, csv(rows[3000:])).mean() < 0.02


def test_any_rate_can_be_asked_for_also_of_a_calibrated_model(client):
    rows = factors(7000, 20, tails=5)
    model = fit(client, rows[:1000])
    for each in model, answer(client.apply(model, "calibrate", rows[1000:3000], ttl_seconds=60), 201):
        for rate in 0.01, 0.1, 0.4:
            found = alarms(client, each, rows[3000:], false_alarm_rate=rate)
            assert (found["false_alarm_rate"], found["warnings"], found["held_out"]) == (rate, [], False)
            assert rate / 2 < np.mean(found["is_anomaly"]) < rate * 1.6
    assert (model["limits"], bool(each["expires_at"])) == (None, True)
    assert warning_codes(alarms(client, model, rows[:1], alpha=0.01)) == ["uncalibrated_limits"]
    problem(client.apply(model, "anomalies", rows[:1], alpha=0.1, false_alarm_rate=0.1), 422, "conflicting_options")


@pytest.mark.parametrize("options", [{}, {"outliers": "drop"}, {"solver": "truncated", "n_components": 8}], ids=str)
@pytest.mark.parametrize("shape", [(25, 300), (200, 10)])
def test_the_fits_own_outliers_do_not_clear_themselves(client, shape, options):
    rows = factors(*shape)
    rows[9, :3] += 60 * rows.std(axis=0)[:3]
    rows[20, 5] -= 90 * rows.std(axis=0)[5]
    model = fit(client, rows, **options)
    found = alarms(client, model, rows)
    assert found["held_out"]
    assert {9, 20} <= set(np.flatnonzero(found["is_anomaly"]))
    assert sum(found["is_anomaly"]) <= 2 + len(rows) // 40
    assert found["top_columns"][20][0]["column"] == "x6"
    over = [t2 > found["t2_limit"] or q > found["q_limit"] for t2, q in zip(found["t2"], found["q"], strict=True)]
    assert found["is_anomaly"] == over
    assert not alarms(client, model, rows[1:])["held_out"]


@pytest.mark.parametrize("label", ["Total", "r40"])
def test_the_fits_own_table_is_known_with_its_row_of_totals(client, label):
    rows = factors(40, 30) + 20
    table = csv(np.vstack([rows, rows.sum(axis=0)]), name=[*(f"r{n}" for n in range(40)), label])
    assert alarms(client, model := client.fit(table), table)["held_out"]
    assert model["n_samples"] == 40


def test_a_weighted_fit_knows_its_own_rows_and_scores_those_of_no_weight(client):
    rows, weights = factors(300, 8), np.resize([1, 4, 0], 300)
    rows[weights == 0] *= 20
    model = client.fit(table := csv(rows, w=weights), weight_column="w", n_components=4)
    found = alarms(client, model, table)
    assert found["held_out"]
    assert np.array(found["is_anomaly"])[weights == 0].all()
    assert np.array(found["is_anomaly"])[weights > 0].mean() <= 0.03


def test_drift_and_calibration_count_the_weights(client):
    rows = factors(3000, 6)
    weights = np.where(rows[:, 0] > 0, 5, 1)
    model = client.fit(table := csv(rows, w=weights), weight_column="w", n_components=2)
    assert answer(client.apply(model, "drift", table))["mean_shift"] < 1e-12
    assert answer(client.apply(model, "drift", csv(rows)))["mean_shift"] > 10

    def limits(table):
        found = answer(client.apply(model, "calibrate", table), 201)["limits"]
        return [found["t2"], found["q"]]

    wild = np.vstack([100 * rows[:50], rows[:1000]])
    assert limits(csv(wild, w=np.repeat([0, 3], [50, 1000]))) == pytest.approx(limits(csv(rows[:1000])))
    assert limits(csv(rows, w=weights)) == pytest.approx(limits(csv(rows.repeat(weights, axis=0))), rel=0.03)


def test_what_never_happened_is_an_alarm_that_names_its_column(client):
    model = client.fit(csv(factors(200, 3), leak=[0.001] * 200, kind=["x", "y"] * 100), categorical_columns="kind")
    table = csv(np.zeros((4, 3)), leak=[0.001, 0.0011, 0.001, 0.001], kind=["x", "x", "z", None])
    found = alarms(client, model, table, missing="drop")
    assert found["is_anomaly"] == [False, True, True, None]
    assert [top[0]["column"] for top in found["top_columns"][1:3]] == ["leak", "kind"]
    parts = answer(client.apply(model, "contributions", table, missing="drop"))
    assert [parts["columns"][np.argmax(row)][:4] for row in parts["data"][1:3]] == ["leak", "kind"]


def test_the_one_fitted_row_that_changes_a_column_is_an_alarm(client):
    table = csv(factors(200, 3), leak=[0.0] * 199 + [1e-6])
    assert alarms(client, client.fit(table, scaling="none"), table)["top_columns"][-1][0]["column"] == "leak"


def test_a_rare_level_is_no_alarm_each_time_that_it_comes(client):
    rows, kinds = factors(3000, 3), np.where(np.arange(3000) % 20 == 7, "rare", "usual")
    for count in 1, 3, 4:
        model = client.fit(csv(rows[:1000], kind=kinds[:1000]), categorical_columns="kind", n_components=count)
        assert flagged(client, model, csv(rows[1000:], kind=kinds[1000:])).mean() < 0.025


def test_contributions_sum_to_the_statistics_and_agree_with_the_blame_in_every_format(client):
    rows = factors(400, 6)
    rows[300:, 2] += 7 * rows[:, 2].std()
    model, table = client.fit(csv(rows[:200]), n_components=3), csv(rows[200:])
    found, parts = alarms(client, model, table), np.array(answer(client.apply(model, "contributions", table))["data"])
    assert_close(parts.sum(axis=1), np.divide(found["t2"], found["t2_limit"]) + np.divide(found["q"], found["q_limit"]))
    first = [top[0] for top in found["top_columns"][100:]]
    assert {top["column"] for top in first} == {"column_2"}
    assert_close([top["contribution"] for top in first], parts[100:, 2] / np.maximum(parts[100:], 0).sum(axis=1))
    flat = pl.read_csv(client.apply(model, "anomalies", table, format="csv").content, infer_schema_length=None)
    assert flat["is_anomaly"].to_list() == found["is_anomaly"]
    assert flat["top1_contribution"].to_list() == [
        top[0]["contribution"] if top else None for top in found["top_columns"]
    ]


@pytest.mark.parametrize(
    "options", [{"rotation": "promax"}, {"whiten": True}, {"target_column": "y"}, {"most_variable": 12}], ids=str
)
def test_options_that_leave_the_components_alone_leave_the_alarms_alone(client, options):
    rows = factors(600, 12)
    own, new = (csv(part, y=part[:, 0]) for part in np.split(rows, 2))
    labelled = {} if "target_column" in options else {"label_columns": "y"}
    plain, model = (
        client.fit(own, n_components=4, label_columns="y"),
        client.fit(own, n_components=4, **labelled, **options),
    )
    for table in own, new:
        expected, found = alarms(client, plain, table), alarms(client, model, table)
        assert (found["held_out"], found["is_anomaly"]) == (table is own, expected["is_anomaly"])
        assert_close([*found["q"], found["q_limit"]], [*expected["q"], expected["q_limit"]], 1e-8)
    child = answer(client.apply(model, "calibrate", new), 201)
    assert answer(client.apply(child, "append", new), 201)["n_samples"] == 600


def test_no_small_or_degenerate_table_breaks_a_fit_or_its_alarms(client):
    checked = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        count, width = random.choice([2, 3, 4, 7, 40]), random.choice([1, 2, 3, 9, 60])
        rows = factors(count, width, seed)
        rows = [rows, (rows > 2) * 1.0, rows[:, :1] * np.arange(width), rows.cumsum(axis=0)][seed % 4]
        rows = rows * 10.0 ** (random.choice([0, 0, 5, 100]) * random.uniform(-1, 1, width))
        options = [{}, {"scaling": "none"}, {"center": False}, {"weight_column": "w"}, {"outliers": "drop"}][seed % 5]
        if seed % 3:
            options |= {"n_components": random.integers(1, min(count - 1, width) + 1)}
            options |= {"solver": "truncated"} if seed % 3 == 1 and "outliers" not in options else {}
        table = csv(rows, **({"w": 10 ** random.uniform(-3, 3, count)} if "weight_column" in options else {}))
        if (response := client.try_fit(table, checks="warn", **options)).status_code == 422:
            continue
        models = [answer(response, 201)]
        if models[0]["growable"]:
            models.append(answer(client.apply(models[0], "append", table), 201))
        for model in models:
            found = alarms(client, model, table)
            assert np.isfinite(np.array([found["t2_limit"], *found["t2"], *found["q"]], float)).all(), seed
            assert list(map(bool, found["top_columns"])) == found["is_anomaly"], seed
            assert np.mean(found["is_anomaly"]) <= 0.5 or count < 5 or seed % 4 == 1 or "weight_column" in options, seed
        checked += 1
    assert checked > 40
