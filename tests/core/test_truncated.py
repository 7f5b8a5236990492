import threading

import numpy as np
import pytest
from scipy.sparse import csc_array

from app.cancellation import stop_signal
from app.core.fitting import Recipe, fit
from app.core.imported import inconsistency
from app.core.summary import merge_moments, moments_of, summarise
from app.core.truncated import MAX_PASSES, fit_truncated, scatter_product
from app.errors import Cancelled, InvalidInput
from tests.core.tables import HARD, SCALINGS, correlated, fitted, weights_for, with_singular_values
from tests.support import assert_close

DECAYING = with_singular_values(500, 700, 100 * np.arange(1, 500) ** -0.5) + correlated(1, 700) / 10


def truncated(rows, weights=None, *, kind=np.asarray, **options):
    """Sparse rows are fitted as if in memory, and so by small blocks."""
    recipe = Recipe(**options)
    spans = np.array_split(np.arange(len(rows)), min(len(rows), 3))
    blocks = [(kind(rows[span]), None if weights is None else weights[span]) for span in spans]

    def multiply(centre, vectors):
        return sum(scatter_product(centre, vectors, *block, single=recipe.single) for block in blocks)

    moments = merge_moments(moments_of(*block) for block in blocks)
    found = fit_truncated(moments, recipe, multiply, in_memory=kind is csc_array)
    assert inconsistency(found.pca, None, recipe) is None
    return found


def assert_equals_exact(rows, weights=None, *, kind=np.asarray, **options):
    found = truncated(rows, weights, kind=kind, **options)
    pca, exact = found.pca, fit(summarise(rows, weights), Recipe(**options)).pca
    assert found.accuracy is None
    np.testing.assert_allclose(pca.eigenvalues, exact.explained_variance, rtol=1e-10)
    assert_close(pca.cumulative_ratios, exact.cumulative_ratios[: pca.n_components])
    assert_close(pca.singular_values, exact.singular_values[: pca.n_components])
    assert_close(pca.std, exact.std)
    assert_close(pca.transform(rows), exact.transform(rows), 1e-6)
    assert_close(pca.components @ pca.components.T, np.eye(pca.n_components))
    return found


@pytest.mark.parametrize("kind", [np.asarray, csc_array])
@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("name", HARD)
def test_all_the_components_of_a_hard_table_equal_the_exact_ones(name, scaling, kind):
    rows, rank = HARD[name]
    assert_equals_exact(rows, kind=kind, n_components=rank, scaling=scaling, whiten=True)


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("options", [{}, {"scaling": "none"}, {"weights": weights_for(500)}])
def test_the_first_components_take_few_passes(options, offset):
    assert assert_equals_exact(DECAYING + offset, n_components=10, **options).passes <= 12


@pytest.mark.parametrize("offset", [0, 1e3, 1e8])
def test_an_uncentred_fit_keeps_the_digits_of_an_svd(offset):
    rows = DECAYING + offset
    found = truncated(rows, n_components=6, center=False)
    assert found.accuracy is None
    expected = np.linalg.svd(rows, compute_uv=False)[:6]
    np.testing.assert_allclose(found.pca.singular_values, expected, rtol=1e-10, atol=1e-14 * expected[0])


def test_singular_values_down_to_1e_9_keep_their_digits():
    values = np.logspace(0, -9, 10)
    found = truncated(with_singular_values(200, 300, values), n_components=12, scaling="none")
    np.testing.assert_allclose(found.pca.singular_values, [*values, 0, 0], rtol=1e-6)


@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("shape", [(40, 300), (300, 40), (300, 200), (12, 11)])
def test_components_past_the_rank_have_no_variance(shape, offset):
    rows = correlated(shape[0], 3) @ correlated(3, shape[1]) / 10 + offset
    found = assert_equals_exact(rows, n_components=10)
    assert (np.count_nonzero(found.pca.eigenvalues), found.passes < 12) == (3, True)
    with pytest.raises(InvalidInput, match="component 4 has no variance"):
        truncated(rows, n_components=4, whiten=True)


@pytest.mark.parametrize("shape", [(60, 200), (200, 60), (61, 60), (200, 75)])
def test_nearly_every_component_can_be_asked_for(shape):
    assert_equals_exact(correlated(*shape), n_components=59)


def test_constant_columns_leave_the_smallest_components_orthonormal():
    rows = np.insert(with_singular_values(26, 25, np.logspace(0, -8, 12)), [0, 3, 9], 5.0, axis=1)
    pca = truncated(rows, n_components=14, scaling="none").pca
    assert not pca.components[:12, ~pca.varies].any()
    assert_close(pca.components @ pca.components.T, np.eye(14), 1e-13)


def test_restarts_lose_nothing(monkeypatch):
    monkeypatch.setattr("app.core.truncated._BASIS_CELLS", 0)
    assert assert_equals_exact(DECAYING, n_components=10).passes > 3


def test_equal_eigenvalues_are_all_found():
    pca = truncated(np.tile(np.eye(80), (2, 1)), n_components=30, scaling="none").pca
    assert_close(pca.eigenvalues, np.full(30, 2 / 159))


@pytest.mark.parametrize("copies", [1, 5, 8, 25])
def test_small_blocks_find_every_copy_of_an_eigenvalue(copies):
    rows = np.diag([*np.linspace(9, 6, 4), *[5] * copies, *np.linspace(4.9, 0.1, 300)])
    pca = truncated(rows, kind=csc_array, n_components=30, scaling="none", center=False).pca
    assert_close(pca.singular_values, rows.diagonal()[:30])


def test_sparse_rows_with_weights_indicators_and_odd_columns_equal_the_exact_fit():
    counts = np.maximum(correlated(300, 90) - 8, 0)
    counts[:, 0], counts[:, 1], counts[:, 2] = 0, 7, counts[:, 2] + correlated(300, 1)[:, 0] + 1e8
    rows = np.column_stack([counts, np.eye(5)[np.arange(300) % 5]])
    found = assert_equals_exact(rows, weights_for(300), kind=csc_array, n_components=5, indicators=5, variables=1)
    assert not found.pca.components[:, :2].any()
    assert_equals_exact(np.delete(counts, 2, axis=1), kind=csc_array, n_components=5, center=False)


@pytest.mark.parametrize("scaling", ["standard", "none"])
@pytest.mark.parametrize("unit", [1e-135, 1e150])
def test_extreme_units_give_the_same_components(unit, scaling):
    rows = correlated(30, 40)
    for single in False, True:
        extreme = truncated(rows * unit, n_components=3, scaling=scaling, single=single).pca
        assert_close(extreme.ratios, fitted(rows, scaling=scaling).ratios[:3], 1e-6)


@pytest.mark.parametrize(("single", "tolerance"), [(False, 1e-10), (True, 1e-6)])
def test_float32_rows_at_an_offset_keep_their_digits(single, tolerance):
    rows = (DECAYING + 1e5).astype(np.float32)
    found = truncated(rows, n_components=5, single=single)
    assert found.accuracy is None
    assert_close(found.pca.eigenvalues, fitted(rows).eigenvalues[:5], tolerance)


def test_a_flat_spectrum_stops_and_gives_its_accuracy():
    variances = np.linspace(1, 0.001, 6000) ** 0.1
    rows = csc_array((np.sqrt(variances), np.arange(6000), np.arange(6001)))
    recipe = Recipe(n_components=3, center=False)
    found = fit_truncated(moments_of(rows), recipe, lambda centre, vectors: scatter_product(centre, vectors, rows))
    error = np.abs(found.pca.singular_values**2 / variances[:3] - 1).max()
    assert found.passes == MAX_PASSES
    assert error / 2 < found.accuracy < error * 1000


def test_the_same_rows_give_the_same_bits():
    one, other = (truncated(DECAYING, n_components=3).pca for _ in range(2))
    assert np.array_equal(one.components, other.components)


def test_it_stops_when_cancelled():
    rows, signal = csc_array(DECAYING), threading.Event()

    def multiply(centre, vectors):
        assert not signal.is_set()
        signal.set()
        return scatter_product(centre, vectors, rows)

    token = stop_signal.set(signal)
    with pytest.raises(Cancelled):
        fit_truncated(moments_of(rows), Recipe(n_components=3), multiply)
    stop_signal.reset(token)


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        ([[1, 2]], "too_few_rows"),
        ([[1, 2], [1, 2], [1, 2]], "no_variance"),
        ([[1e200, 1], [-1e200, 2], [0, 4]], "overflow"),
        ([[1, 1e-200], [2, 3e-200], [4, 2e-200]], "underflow"),
        ([[1, 2], [2, 1]], "too_many_components"),
    ],
)
def test_it_refuses_what_the_exact_solver_does(rows, code):
    with np.errstate(all="ignore"), pytest.raises(InvalidInput) as raised:
        truncated(np.array(rows, dtype=float), n_components=2)
    assert raised.value.code == code
