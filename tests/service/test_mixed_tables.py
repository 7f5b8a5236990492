"""Categories, weights, gaps and preprocessing, alone and together."""

import itertools

import numpy as np
import polars as pl
import pytest

from tests.jobs_support import run
from tests.support import Server, answer, assert_close, oracle, problem, warning_codes


def survey(count, seed=0):
    random = np.random.default_rng(seed)
    numbers = np.exp(
        random.normal(size=(count, 2)) @ random.normal(size=(2, 5)) / 3 + random.normal(size=(count, 5)) / 9
    )
    return pl.DataFrame(numbers, schema=list("abcde")).with_columns(
        site=pl.Series(np.where(numbers[:, 0] > 1, "north", random.choice(["east", "south"], count))),
        grade=pl.Series(np.sort(random.integers(1, 4, count))),  # sorted, so that each part has other levels
        w=pl.Series(random.uniform(0.2, 3, count) * (np.arange(count) % 11 != 3)),
    )


def by_hand(frame, categorical=(), weight=None, preprocess=None):
    """The scaled and centred matrix, and the eigenvalues of NumPy's weighted covariance of it."""
    values, weights = frame.select(*"abcde").to_numpy(), frame[weight].to_numpy() if weight else np.ones(len(frame))
    if preprocess == "snv":
        values = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, ddof=1, keepdims=True)
    values = np.log1p(values) if preprocess == "log1p" else values
    values = values - np.average(values, 0, weights)
    parts = [values / np.sqrt(np.average(values**2, 0, weights))]
    for name in categorical:
        cells = frame[name].to_numpy()
        indicators = cells[:, None] == np.unique(cells[weights > 0])
        share = np.average(indicators, 0, weights)
        parts.append((indicators - share) / np.sqrt(share))
    matrix = np.hstack(parts)
    return matrix, np.linalg.eigvalsh(np.cov(matrix.T, aweights=weights))[::-1]


def eigenvalues(client, model, count=3):
    return client.part(model, "variance")["explained_variance"][:count]


def options_for(categorical=(), weight=None, preprocess=None, **more):
    given = {"categorical_columns": categorical, "weight_column": weight, "preprocess": preprocess, **more}
    return {"feature_columns": list("abcde"), "n_components": 2} | {key: value for key, value in given.items() if value}


COMBINATIONS = list(itertools.product([(), ["site", "grade"]], [None, "w"], [None, "log1p", "snv"]))


@pytest.mark.parametrize(("categorical", "weight", "preprocess"), COMBINATIONS)
def test_a_fit_equals_the_same_analysis_by_hand(client, categorical, weight, preprocess):
    frame = survey(120)
    matrix, expected = by_hand(frame, categorical, weight, preprocess)
    table = answer(
        client.send_table("/v1/fit-transform", frame.write_csv(), **options_for(categorical, weight, preprocess)), 201
    )
    model = table["model"]
    assert_close(eigenvalues(client, model), expected[:3])
    assert (model["n_samples"], model["n_rows_dropped"]) == ((109, 11) if weight else (120, 0))
    assert_close(table["data"], matrix @ np.transpose(client.part(model, "components")["components"]))
    assert_close(client.scores(model, frame.drop("w").to_dicts()), table["data"], 1e-14)


@pytest.mark.parametrize("seed", range(36))
def test_any_split_of_the_rows_merged_or_appended_equals_one_fit_or_says_that_it_does_not(client, seed):
    random = np.random.default_rng(seed)
    categorical, weight, preprocess = COMBINATIONS[seed % len(COMBINATIONS)]
    missing = random.choice(["error", "drop"] + ["mean", "estimate"] * (preprocess != "snv"))
    outliers, frame = "drop" if seed % 7 == 0 else None, survey(int(random.choice([30, 200])), seed)
    if missing != "error":
        frame = frame.with_columns(
            pl.when(pl.int_range(pl.len()) % 13 != n).then(c) for n, c in [(5, "b"), (6, "site")]
        )
    options = options_for(categorical, weight, preprocess, missing=missing, outliers=outliers)
    cuts = [0, int(random.integers(8, 12)), int(random.integers(20, 22)), len(frame)]
    first, *rest = (frame[start:stop].write_csv() for start, stop in itertools.pairwise(cuts))

    whole, grown = client.fit(frame.write_csv(), **options), client.fit(first, **options)
    parents = [grown["id"], *(client.fit(part, **options)["id"] for part in rest)]
    for part in rest:
        grown = answer(client.apply(grown, "append", part), 201)
    for model in grown, answer(client.post("/v1/models/merge", json={"models": parents}), 201):
        is_exact = missing in ("error", "drop") and not outliers
        assert ("not_exact" not in warning_codes(model)) == is_exact
        if is_exact:
            assert [model[name] == whole[name] for name in ("columns", "n_samples", "n_rows_dropped")] == [True] * 3
            assert_close(eigenvalues(client, model), eigenvalues(client, whole))


@pytest.mark.parametrize("more", [{}, {"missing": "estimate", "outliers": "drop"}, {"solver": "truncated"}], ids=str)
def test_a_job_over_many_files_equals_one_upload(tmp_path, more):
    frame = survey(900)
    if "missing" in more:
        frame = frame.with_columns(pl.when(pl.int_range(pl.len()) % 9 > 0).then("b"))
    (lake := tmp_path / "lake").mkdir()
    frame[:300].write_csv(lake / "0.csv")
    frame[300:600].select(frame.columns[::-1]).write_parquet(lake / "1.parquet", row_group_size=50)
    frame[600:].write_ndjson(lake / "2.jsonl")
    options = options_for(["site", "grade"], "w", "log1p", **more)
    with Server(tmp_path / "models", PCA_JOB_ROOTS=lake, PCA_JOB_PART_BYTES=4000) as server:
        client = server.client
        model = answer(client.get(f"/v1/models/{run(client, 'fit', source=str(lake), **options)['model_id']}"))
        uploaded = client.fit(frame.write_csv(), **options)
        assert (model["columns"], model["n_rows_dropped"]) == (uploaded["columns"], uploaded["n_rows_dropped"])
        assert_close(model["explained_variance"], uploaded["explained_variance"], 1e-8)
        run(client, "transform", model=model["id"], source=str(lake), destination=str(lake / "_out"))
        written = pl.concat(
            pl.read_parquet(file).select("PC1", "PC2") for file in sorted((lake / "_out").glob("*.parquet"))
        )
        assert_close(written.to_numpy(), client.scores(model, frame.write_csv()))


def test_a_whole_number_is_one_level_however_it_is_written(client):
    model = client.fit("g,a\n1,1\n1.0,2\n2,4\n10,3\n01,7\n", categorical_columns="g")
    assert model["columns"] == ["a", "g=01", "g=1", "g=10", "g=2"]
    scores = client.scores(model, [{"g": level, "a": 1} for level in (1, 1.0, "1")])
    assert_close(scores, client.scores(model, "g,a\n1,1\n") * 3)


def test_an_unseen_level_is_a_missing_value_and_inverse_gives_levels_back(client):
    frame = survey(60)
    model = client.fit(frame.write_csv(), **options_for(["site"]) | {"n_components": 7})
    later = frame[:2].with_columns(site=pl.Series(["north", "west"])).write_csv()
    refusal = problem(client.apply(model, "transform", later), 422, "missing_value")
    assert refusal["errors"] == [{"row": 2, "line": 3, "column": "site", "value": "west"}]
    beside = {"data": frame[:2, :5].rows(), "labels": {"site": ["north", "west"]}}
    assert problem(client.apply(model, "transform", beside), 422)["errors"] == [
        {"row": 2, "column": "site", "value": "west"}
    ]
    scores = answer(client.apply(model, "transform", later, missing="drop"))
    assert answer(client.apply(model, "inverse-transform", scores))["labels"]["site"] == ["north", None]
    assert answer(client.apply(model, "reconstruct", frame.write_csv()))["labels"]["site"] == frame["site"].to_list()


def test_estimated_gaps_keep_the_shares_that_the_mean_understates(client):
    rows = survey(2000).select(*"abcde").to_numpy()
    gaps = np.random.default_rng(1).random(rows.shape) < 0.25
    gaps[gaps.all(axis=1)] = False
    table = np.where(gaps, None, rows).tolist()
    true = oracle(np.log1p(rows))[0].explained_variance_ratio_[:2].sum()
    filled, estimated = (
        client.fit(table, missing=how, n_components=2, preprocess="log1p") for how in ("mean", "estimate")
    )
    assert filled["retained_variance_ratio"] < true - 0.08
    assert "shares_understated" in warning_codes(filled)
    assert estimated["retained_variance_ratio"] == pytest.approx(true, abs=0.02)
    imputed = np.array(answer(client.apply(estimated, "impute", table))["data"])
    assert (imputed[~gaps] == rows[~gaps]).all()
    assert np.sqrt((((imputed - rows) / rows.std(axis=0))[gaps] ** 2).mean()) < 0.8  # the mean gives 1
    assert_close(client.scores(estimated, table), client.scores(estimated, imputed))


@pytest.mark.parametrize(
    ("table", "options", "code", "words"),
    [
        ("a,b,w\n1,2,1\n2,1,-1\n3,5,1\n", {"weight_column": "w"}, "invalid_weight", ["Row 2", "'-1'", "'w'"]),
        ("a,b,w\n1,2,1\n2,1,1\n3,5,NA\n", {"weight_column": "w"}, "invalid_weight", ["Row 3", "missing=drop"]),
        ("a,b,w\n1,2,0\n2,1,0\n3,5,1\n", {"weight_column": "w"}, "too_few_rows", ["weight_column"]),
        ("a,b\n1,2\n2,-1\n3,5\n", {"preprocess": "log1p"}, "cannot_preprocess", ["Row 2", "'b'", "na_values"]),
        ("a,b\n1,2\n2,2\n3,5\n", {"preprocess": "snv"}, "cannot_preprocess", ["Row 2", "Remove"]),
        ("a,b\n1,\n2,\n3,\n", {"missing": "estimate", "feature_columns": ["a", "b"]}, "missing_value", ["'b'"]),
        ("a,b\n1,\n2,\n3,\n", {"missing": "mean", "categorical_columns": "b"}, "missing_value", ["'b'"]),
        ("b=x,b\n1,x\n2,y\n3,x\n", {"categorical_columns": "b"}, "repeated_name", ["Rename"]),
    ],
)
def test_what_cannot_be_encoded_is_refused_with_its_place(client, table, options, code, words):
    detail = problem(client.try_fit(table, **options), 422, code)["detail"]
    assert all(word in detail for word in words), detail


def test_a_column_of_too_many_levels_is_named(client):
    table = "a,name\n" + "".join(f"{n % 7},n{n}\n" for n in range(1001))
    assert "'name'" in problem(client.try_fit(table, categorical_columns="name"), 413, "max_levels")["detail"]


def test_after_snv_rows_come_back_in_its_units_and_no_column_can_be_left_out(client):
    rows = survey(30).select(*"abcde").to_numpy()
    model = client.fit(rows, preprocess="snv", n_components=5)
    back = answer(client.apply(model, "reconstruct", rows * 1e200))
    assert_close(back["data"], (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, ddof=1, keepdims=True))
    assert warning_codes(back) == ["preprocessed_units"]
    problem(client.post(f"/v1/models/{model['id']}/derive", json={"label_columns": ["x1"]}), 422)


def test_a_row_with_nothing_to_estimate_from_is_left_out_and_named(client):
    rows = [[1, 2], [2, None], [3, 5], [4, 4], [6, 9]]
    table = answer(
        client.send_table("/v1/fit-transform", [*rows[:2], [None, None], *rows[2:]], missing="estimate"), 201
    )
    assert (table["model"]["n_rows_dropped"], table["data"].pop(2)[0]) == (1, None)
    assert "row 3" in table["warnings"][0]["message"]
    assert_close(table["data"], client.scores(client.fit(rows, missing="estimate"), rows))


def test_a_level_is_the_same_whichever_program_wrote_it(client):
    model = client.fit("a;flag;size\n1;True;1e+05\n2;FALSE;2,0\n4;true;2\n", categorical_columns=["flag", "size"])
    assert model["columns"] == ["a", "flag=false", "flag=true", "size=100000", "size=2"]
    assert client.scores(model, [{"a": 1, "flag": True, "size": 100000}])


@pytest.mark.parametrize("missing", ["error", "drop", "mean", "estimate"])
@pytest.mark.parametrize("last_site", ["north", "west"])
def test_a_level_that_only_the_last_row_of_a_long_table_has_is_analysed(client, missing, last_site):
    frame = survey(30_000)
    frame[-1, "site"] = last_site
    model = client.fit(frame.write_csv(), **options_for(["site"], missing=missing))
    assert ("site=west" in model["columns"]) == (last_site == "west")
    assert model["n_samples"] == len(frame)
    assert_close(eigenvalues(client, model), by_hand(frame, ["site"])[1][:3])


def test_codes_and_thousands_are_not_taken_for_whole_numbers(client):
    table = "a;dose;code\n1;1;003.0\n2;1.000;03.0\n4;10;3.0\n3;10.000;3\n"
    columns = client.fit(table, categorical_columns=["dose", "code"])["columns"]
    assert columns == ["a", "dose=1", "dose=1.000", "dose=10", "dose=10.000", "code=003.0", "code=03.0", "code=3"]


@pytest.mark.parametrize(("level", "codes"), [(0.5, ["similar_levels"]), (0.25, [])])
def test_an_append_warns_of_a_new_level_that_looks_like_an_old_one(client, level, codes):
    model = client.fit("a,g\n1,0.50\n2,red\n4,red\n", categorical_columns="g")
    assert warning_codes(answer(client.apply(model, "append", [{"a": 3, "g": level}]), 201)) == codes


def test_a_level_that_stands_for_a_missing_value_is_quoted(client):
    refusal = problem(client.try_fit("a,region\n1,EU\n2,NA\n4,APAC\n", categorical_columns="region"), 422)
    assert "has 'NA' in 'region', which stands for a missing value" in refusal["detail"]


def test_a_warning_says_that_an_unseen_level_counts_as_a_gap(client):
    model = client.fit("a,g\n1,x\n2,y\n4,y\n", categorical_columns="g")
    [unseen], [gap] = (
        answer(client.apply(model, "transform", [row], missing="mean"))["warnings"]
        for row in ({"a": 1, "g": "z"}, {"a": None, "g": "x"})
    )
    assert "never saw" in unseen["message"]
    assert "never saw" not in gap["message"]


@pytest.mark.parametrize(("missing", "code"), [("mean", "values_filled"), ("error", "rows_dropped")])
def test_fit_transform_says_what_it_gave_for_a_line_of_separators(client, missing, code):
    result = answer(client.send_table("/v1/fit-transform", "a,b\n1,2\n,\n2,5\n4,3\n", missing=missing), 201)
    assert (result["model"]["n_samples"], len(result["data"]), warning_codes(result)) == (3, 4, [code])
