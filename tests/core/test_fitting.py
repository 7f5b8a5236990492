import numpy as np
import pytest

from app.core import symmetric
from app.core.fitting import Recipe, fit
from app.core.imported import inconsistency
from app.core.pca import signs_of
from app.core.summary import summarise
from app.errors import InvalidInput
from tests.core.tables import HARD, SCALINGS, correlated, fitted, ill_conditioned, with_singular_values
from tests.support import WINE_ROWS, assert_close, oracle


def refusal(rows, **recipe):
    with np.errstate(all="ignore"), pytest.raises(InvalidInput) as raised:
        fitted(np.array(rows, dtype=float), **recipe)
    return raised.value


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("name", HARD)
def test_a_fit_equals_the_full_svd(name, scaling, whiten):
    rows, rank = HARD[name]
    expected, scores = oracle(rows, scaling, n_components=rank, whiten=whiten)
    pca = fitted(rows, n_components=rank, scaling=scaling, whiten=whiten)
    assert_close(pca.explained_variance, expected.explained_variance_)
    assert_close(pca.ratios[:rank], expected.explained_variance_ratio_)
    assert_close(pca.singular_values[:rank], expected.singular_values_)
    assert not pca.eigenvalues[rank:].any()
    signs = signs_of(expected.components_)  # scikit-learn breaks ties by rounding
    assert_close(pca.components, expected.components_ * signs[:, np.newaxis], 1e-9)
    assert_close(pca.transform(rows), scores * signs, 1e-9)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("shape", [(500, 12), (13, 60)])
def test_singular_values_down_to_1e_8_keep_their_digits(shape, scaling, whiten):
    rows = ill_conditioned(*shape)
    expected, scores = oracle(rows, scaling, whiten=whiten)
    pca = fitted(rows, n_components=12, scaling=scaling, whiten=whiten)
    np.testing.assert_allclose(pca.eigenvalues, expected.explained_variance_, rtol=1e-6)
    assert_close(pca.components, expected.components_, 1e-6)
    assert_close(pca.transform(rows) / scores.std(axis=0), scores / scores.std(axis=0), 1e-6)


def test_the_rows_are_read_again_only_for_a_tiny_kept_eigenvalue():
    rows, passes = ill_conditioned(200, 9), []

    def rescan(centre, rotation):
        passes.append(centre)
        return summarise((rows - centre) @ rotation)

    for count, expected in (3, 0), (9, 1):
        assert not fit(summarise(rows), Recipe(n_components=count), rescan).doubtful
        assert len(passes) == expected


def test_without_the_rows_only_nearly_dependent_columns_of_a_tall_table_are_in_doubt():
    recipe = Recipe(n_components=6, scaling="none")
    assert fit(summarise(ill_conditioned(100, 6)), recipe).doubtful
    for rows in ill_conditioned(7, 30), correlated(100, 6) * np.logspace(0, -8, 6):
        found = fit(summarise(rows), recipe)
        assert not found.doubtful
        np.testing.assert_allclose(found.pca.eigenvalues, oracle(rows, "none")[0].explained_variance_, rtol=1e-6)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("offset", [0, 1e3, 1e9, 1.7e12])
@pytest.mark.parametrize("shape", [(2000, 5), (6, 400)])
def test_an_eigenvalue_below_rounding_is_exactly_zero_whether_kept_or_not(shape, offset, count):
    for seed in range(5):
        rows = correlated(shape[0], 3, seed) @ correlated(3, shape[1], seed + 1) / 10 + offset
        pca = fitted(rows, n_components=count)
        assert np.count_nonzero(pca.eigenvalues) == 3
        assert_close(pca.components @ pca.components.T, np.eye(count))


def test_a_real_eigenvalue_far_below_the_first_survives():
    values = np.array([1, 1e-3, 1e-12])
    pca = fitted(with_singular_values(50, 4, values), n_components=4, scaling="none")
    np.testing.assert_allclose(pca.singular_values, [*values, 0], rtol=1e-3)


def test_a_huge_column_hides_no_variance_of_the_small_ones():
    rows = correlated(100, 4) * [1, 1e12, 1, 1]
    pca = fitted(rows, scaling="none")
    assert pca.n_components == 1
    expected = oracle(rows[:, [1, 0, 2, 3]], "none")[0].explained_variance_
    np.testing.assert_allclose(pca.eigenvalues, expected, rtol=1e-3)


def test_wine_has_the_eigenvalues_of_r():
    """prcomp(scale. = TRUE)$sdev, from R 4.5.3."""
    pca = fitted(WINE_ROWS, scaling="standard_sample")
    assert_close(np.sqrt(pca.eigenvalues[:3]), [2.16929717950087, 1.5801815507754664, 1.2025273259733018])
    assert pca.n_components == 10


def test_the_largest_entry_is_positive_and_the_first_breaks_a_tie():
    axes = np.array([[0.6, -0.8], [-0.7, 0.7 + 5e-10], [-0.7, 0.7 + 2e-9], [0.7, -0.7]])
    assert signs_of(axes).tolist() == [-1, -1, 1, 1]
    for seed in range(20):  # two standardised columns always tie
        assert (fitted(correlated(30, 2, seed), n_components=2).components[:, 0] > 0).all()


@pytest.mark.parametrize("constant", [0, 0.1, -1.7e12, 1e300, [0.3, 0.1 + 0.2]])
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("shape", [(40, 5), (4, 9)])
def test_a_constant_column_has_scale_one_and_no_weight(shape, scaling, constant):
    rows = correlated(*shape)
    padded = np.insert(rows, 2, np.resize(constant, len(rows)), axis=1)
    pca = fitted(padded, n_components=3, scaling=scaling)
    assert (pca.scale[2], pca.varies[2], pca.components[:, 2].any()) == (1, False, False)
    assert_close(pca.transform(padded), oracle(rows, scaling, n_components=3)[1])


def test_tiny_units_and_small_steps_on_a_large_offset_are_data():
    rows = np.array([[1e-20, 1.7e12 - 1], [3e-20, 1.7e12], [2e-20, 1.7e12 + 1]])
    assert_close(fitted(rows).eigenvalues, [2.25, 0.75])


@pytest.mark.parametrize(("threshold", "count"), [(1e-9, 1), (0.5, 1), (0.5 + 1e-9, 2), (0.8, 2), (0.95, 3), (1, 4)])
def test_a_threshold_keeps_the_fewest_components_that_reach_it(threshold, count):
    for seed in range(10):
        rows = with_singular_values(30, 6, np.sqrt([0.5, 0.3, 0.15, 0.05]), seed)
        assert fitted(rows, variance_threshold=threshold, scaling="none").n_components == count


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("unit", [1e-135, 1e-20, 1e20, 1e150])
def test_extreme_units_give_the_same_components(unit, scaling):
    for rows in correlated(30, 4), correlated(5, 8):
        usual, extreme = (fitted(table, n_components=4, scaling=scaling, whiten=True) for table in (rows, rows * unit))
        assert_close(extreme.ratios, usual.ratios)
        assert_close(extreme.transform(rows * unit), usual.transform(rows))


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        ([[1, 2]], "too_few_rows"),
        ([[1, 2], [1, 2], [1, 2]], "no_variance"),
        ([[1e200, 1], [-1e200, 2], [0, 4]], "overflow"),
        ([[1.7e308, 1], [-1.7e308, 2]], "overflow"),
        ([[1, 1e-200], [2, 3e-200], [4, 2e-200]], "underflow"),
        ([[1, 0], [2, 1e-200], [4, -1e-200]], "underflow"),
    ],
)
def test_a_table_that_doubles_cannot_decompose_is_refused(rows, code):
    assert refusal(rows).code == code


def test_a_refused_count_names_the_one_that_works():
    rows, rank = HARD["rank-deficient"]
    assert refusal(rows, n_components=rank + 1, whiten=True).remedies[0].options == (("n_components", f"{rank}"),)
    assert "at most 7" in refusal(rows, n_components=8).detail


def test_every_fit_passes_the_check_that_an_import_must_pass():
    random, checked = np.random.default_rng(0), 0
    for seed in range(600):
        count, width, rank = random.integers(2, 25), random.integers(1, 25), random.integers(1, 25)
        rows = correlated(count, rank, seed) * np.logspace(0, -random.choice([0, 4, 9]), rank) @ correlated(rank, width)
        rows += random.choice([0, 0, 1e9, 1.7e12, 1e15], width if seed % 2 else None)
        rows *= 10.0 ** (random.uniform(-1, 1, width) * random.choice([0, 5, 130])) * (random.random(width) > 0.05)
        scaling, kept = random.choice(SCALINGS), random.integers(1, min(count - 1, width) + 1)
        try:
            with np.errstate(over="ignore", invalid="ignore"):
                pca = fitted(rows, n_components=kept, scaling=scaling)
        except InvalidInput:
            continue
        assert inconsistency(pca, summarise(rows).rotated(), Recipe(scaling=scaling)) is None, seed
        checked += 1
    assert checked > 500


@pytest.mark.parametrize("unit", [1, 1e-135, 1e150])
@pytest.mark.parametrize(("shape", "count"), [((90, 40), 3), ((90, 40), 40), ((41, 90), 3), ((41, 90), 30)])
def test_finding_only_the_kept_vectors_of_a_large_matrix_changes_nothing(monkeypatch, shape, count, unit):
    rows = correlated(*shape) * unit
    expected = fitted(rows, n_components=count, scaling="none")
    monkeypatch.setattr(symmetric, "_LARGE", 1)
    pca = fitted(rows, n_components=count, scaling="none")
    assert_close(pca.eigenvalues, expected.eigenvalues, 1e-14)
    assert_close(pca.components, expected.components)


@pytest.mark.parametrize("count", [1, 5, 30])
def test_a_large_matrix_may_have_equal_eigenvalues_and_zeros(monkeypatch, count):
    monkeypatch.setattr(symmetric, "_LARGE", 1)
    rows = with_singular_values(100, 40, [2, 2, 2, 1])
    pca = fitted(rows, n_components=count, scaling="none")
    assert_close(pca.singular_values, [2, 2, 2, 1] + [0] * 36)
    assert inconsistency(pca, summarise(rows), Recipe(scaling="none")) is None
