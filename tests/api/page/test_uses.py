"""Each use is offered where the table suggests it, and takes no knowledge of the API."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import expect

from tests.api.page.driver import as_csv, factors
from tests.support import WINE, answer, assert_close

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.uniform(1, 2, 40).round(3)
PEAK = np.exp(-(((np.arange(60) - 30) / 9) ** 2))
SPECTRA = np.outer(AMOUNTS, PEAK) + RANDOM.uniform(0, 1, (40, 1)) + RANDOM.normal(0, 0.002, (40, 60))
COUNTS = RANDOM.poisson(np.outer(RANDOM.lognormal(3, 2, 600), RANDOM.uniform(0.9, 1.1, 8)))
VECTORS = factors(300, 64, rank=30).astype(np.float16)
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)


def offers(page):
    page.expect_result()
    page.preview.wait_for()
    return [item.get_attribute("id").removeprefix("offer-") for item in page.locator("#offers li").all()]


def fit_by(page, button):
    """Press a button, and give the model that it leads to once that is on show."""
    page.button(button).wait_for()
    with page.expect_response("**/v1/models") as fitted:
        page.press(button)
    model = fitted.value.json()
    expect(page.result.locator("code")).to_have_text(model["id"])
    page.expect_result()
    return model


def test_a_table_of_measurements_is_offered_rotation_and_its_class_as_a_target(drop, client):
    page = drop(WINE)
    assert offers(page) == ["rotation", "target"]
    assert fit_by(page, "Rotate the components")["rotation"] == "varimax"
    expect(page.field("If automatic, keep")).to_have_value("selection=parallel")
    expect(page.locator("#across option").first).to_contain_text("RC1")
    assert page.scores()[0] == ["cultivar", "RC1", "RC2", "RC3"]

    model = fit_by(page, "Predict “cultivar”")
    header, *rows = page.scores("predictions")
    expected = answer(client.apply(model, "predict", WINE))["labels"]["prediction"]
    assert [row[header.index("prediction")] for row in rows] == expected


def test_a_class_coded_as_numbers_is_offered_as_a_colour(drop):
    page = drop(as_csv(["type", *"abcd"], *([1 + n // 20, *row] for n, row in enumerate(factors(60, 4).tolist()))))
    assert fit_by(page, "Colour by “type”")["columns"] == list("abcd")
    expect(page.locator("#legend bdi")).to_have_text(["1", "2", "3"])


def test_spectra_are_offered_steps_and_the_column_beside_them_as_a_target(drop, client, tmp_path):
    names = [f"{900 + 2 * n} nm" for n in range(60)]
    page = drop(as_csv(["sugar", *names], *np.c_[AMOUNTS, SPECTRA].tolist()))
    assert offers(page) == ["spectra", "target"]
    model = fit_by(page, "Take the first derivative")
    assert (model["preprocess"], model["columns"]) == ("savgol:11:2:1", names)

    page.unfold("Method")
    page.set({"Window": "7"})
    model = fit_by(page, "Predict “sugar”")
    assert (model["preprocess"], model["target_column"]) == ("savgol:7:2:1", "sugar")
    expect(page.locator("#facts")).to_contain_text("Error on new rows")
    expect(page.field("Colour by")).to_have_value("sugar")
    page.press("Remove the step")
    fit_by(page, "Apply settings")
    assert fit_by(page, "Take the first derivative")["target_column"] == "sugar"

    (new := tmp_path / "new.csv").write_text(as_csv(names, *SPECTRA[:5].tolist()))
    page.choose("Score another table", new)
    expect(page.locator("#result-name")).to_contain_text("new.csv, scored by")
    assert_close([row[-1] for row in page.scores("predictions")[1:]], AMOUNTS[:5], 0.02)


def test_counts_are_flipped_and_coloured_by_a_sample_sheet(drop, tmp_path):
    samples = [f"mouse {letter}" for letter in "ABCDEFGH"]
    page = drop(as_csv(["gene", *samples], *([f"g{n}x", *row] for n, row in enumerate(COUNTS.tolist()))))
    model = fit_by(page, "Compare the columns")
    assert (model["n_samples"], model["n_features"], model["preprocess"]) == (8, 500, "cpm,log1p")

    sheet = tmp_path / "samples.csv"
    sheet.write_text(as_csv(["mouse", "diet"], *list(zip(samples, ["fat"] * 3 + ["lean"] * 5, strict=True))[::-1]))
    page.choose("Add a sample sheet", sheet)
    expect(page.locator("#legend button")).to_have_text(["fat3", "lean5"])
    header, first, *_ = page.scores()
    assert first[header.index("diet")] == "fat"
    page.press("Show curl")
    expect(page.locator("#command")).to_contain_text("-F samples=@samples.csv")


def test_embeddings_are_offered_recall_and_download_no_larger_than_they_came(drop, client):
    np.save(saved := io.BytesIO(), VECTORS)
    page = drop(saved.getvalue(), "vectors.npy")
    page.remedy("center=false").click()
    expect(page.remedy("center=false")).to_be_hidden()
    page.press("Measure recall")
    recall = answer(client.apply({"id": page.model_id}, "recall", saved.getvalue(), media_type="application/x-npy"))
    first = page.get_by_role("table", name="Recall").get_by_role("row").first
    expect(first).to_contain_text(f"8 components{round(100 * recall['recall'][0], 1):g}%")
    assert np.load(page.download("Download scores")).dtype == np.float16
    assert fit_by(page, "Keep 16")["n_components"] == 16

    frame = pa.table({"title": [f"text {n}" for n in range(300)], "embedding": list(VECTORS.astype(np.float32))})
    pq.write_table(frame, saved := io.BytesIO())
    page.drop(saved.getvalue(), "vectors.parquet")
    expect(page.field("Scaling").locator("option").first).to_have_text("Automatic: none")
    scores = page.download("Download scores")
    assert pq.read_table(scores).column_names == ["title", "embedding"]
    assert scores.stat().st_size < len(saved.getvalue())


def test_a_long_table_is_pivoted_and_gives_recommendations(drop):
    rated = RANDOM.random((30, 12)) < 0.5
    lines = [[f"u{user}", f"i{item}", 1 + (user * item) % 5] for user, item in np.argwhere(rated)]
    page = drop(as_csv(["user", "item", "rating"], *lines), refusals=[422])
    model = fit_by(page, "Treat as ratings")
    assert (model["n_samples"], model["n_features"]) == (30, 12)
    expect(page.preview.get_by_role("columnheader")).to_have_count(2 + 12)
    header, *items = page.scores("recommendations")
    first = {item[header.index("column")] for item in items if item[header.index("user")] == "u0"}
    assert first == {f"i{item}" for item in np.flatnonzero(~rated[0])}

    page.unfold("Long table")
    page.set({"One row for each": "item", "One column for each": "user"})
    assert fit_by(page, "Apply settings")["n_samples"] == 12
