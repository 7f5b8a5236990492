import numpy as np
import pytest

from app.core import selection
from app.core.selection import check_rule, count_by_rule, elbow
from app.errors import InvalidInput
from tests.core.tables import correlated, fitted, uncorrelated, with_singular_values
from tests.support import WINE_ROWS, oracle

RULES = {"kaiser": 3, "elbow": 3, "broken_stick": 2, "parallel": 3, "mle": 12}


def kept(rows, rule, **recipe):
    return fitted(rows, selection=rule, **recipe).n_components


def with_signal(random, rows, columns):
    factors = random.integers(1, min(rows, columns) // 2)
    signal = random.normal(size=(rows, factors)) * random.uniform(0.2, 1.5, factors)
    return signal @ random.normal(size=(factors, columns)) + random.normal(size=(rows, columns))


@pytest.mark.parametrize("rule", RULES)
def test_constant_columns_and_column_order_change_no_rule(rule):
    assert kept(WINE_ROWS, rule) == RULES[rule]
    assert kept(np.hstack([np.ones((178, 20)), WINE_ROWS[:, ::-1]]), rule) == RULES[rule]


@pytest.mark.parametrize("rule", ["kaiser", "elbow", "broken_stick", "parallel"])
def test_a_rule_keeps_at_least_one(rule):
    for rows in uncorrelated(4), correlated(9, 1), correlated(2, 5):
        assert kept(rows, rule) == 1


@pytest.mark.parametrize("rule", ["kaiser", "broken_stick", "parallel"])
@pytest.mark.parametrize("columns", [3_000, 12_000])
def test_a_wide_table_with_one_component_keeps_one(rule, columns):
    random = np.random.default_rng(0)
    rows = random.normal(size=(40, 1)) * random.normal(size=columns) + random.normal(size=(40, columns))
    assert kept(rows, rule) == 1


def test_kaiser_compares_with_the_average_over_the_rank_of_a_wide_table():
    for shares, count in ([40, 25.1, 24.9, 10], 2), ([40, 24.9, 20, 15.1], 1):
        assert kept(with_singular_values(5, 20, np.sqrt(shares)), "kaiser", scaling="none") == count


def test_each_categorical_column_takes_away_a_dimension():
    eigenvalues, variances = np.array([1.4, 0.9, 0.7, 0, 0]), np.full(5, 0.6)
    assert count_by_rule("kaiser", eigenvalues, variances, 100, dependent=2) == 1
    assert count_by_rule("kaiser", eigenvalues, variances, 100) == 3
    with pytest.raises(InvalidInput, match="levels"):
        count_by_rule("parallel", eigenvalues, variances, 100, dependent=2)


@pytest.mark.parametrize("variances", [np.ones(600), 1 / np.arange(1, 601)], ids=["equal", "uneven"])
def test_pooling_the_small_columns_hardly_changes_the_parallel_rule(monkeypatch, variances):
    drawn = selection._chance_shares(variances / variances.sum(), 20)
    monkeypatch.setattr(selection, "_PARALLEL_CELLS", 1_000)
    assert selection._chance_shares(variances / variances.sum(), 20) == pytest.approx(drawn, rel=0.06)


def test_the_shape_alone_refuses_a_rule():
    check_rule("parallel", 200, 20_000)
    check_rule("parallel", 10**9, 600)
    for rule, rows, columns in ("parallel", 500, 20_000), ("parallel", 10**9, 700), ("mle", 200, 200):
        with pytest.raises(InvalidInput, match=rule):
            check_rule(rule, rows, columns)


def test_the_broken_stick_stops_at_the_first_failure():
    # The four pieces are 25/48, 13/48, 7/48 and 3/48 long.
    for shares, count in ([26, 14, 6, 2], 2), ([26, 10, 8, 4], 1):
        assert kept(with_singular_values(30, 4, np.sqrt(shares)), "broken_stick", scaling="none") == count


@pytest.mark.parametrize(("eigenvalues", "count"), [([9, 8, 1, 0.9, 0.8], 2), ([9, 1, 0.9], 1), ([4, 3, 2, 1], 1)])
def test_the_elbow_keeps_what_comes_before_the_bend(eigenvalues, count):
    assert elbow(np.array(eigenvalues, dtype=float)) == count


def test_mle_agrees_with_scikit_learn():
    random, counts = np.random.default_rng(0), set()
    for trial in range(150):
        columns, scaling = random.integers(4, 16), ("standard", "none")[trial % 2]
        rows = with_signal(random, columns + random.integers(1, 200), columns)
        counts.add(expected := oracle(rows, scaling, n_components="mle")[0].n_components_)
        assert kept(rows, "mle", scaling=scaling) == expected
    assert len(counts) > 5


def test_mle_keeps_the_rank_of_a_table_without_noise():
    rows = correlated(50, 3) @ correlated(3, 8)
    assert kept(rows, "mle") == oracle(rows, n_components="mle")[0].n_components_ == 3


@pytest.mark.parametrize("scaling", ["standard", "none"])
@pytest.mark.parametrize("shape", [(80, 12), (14, 40)])
def test_parallel_agrees_with_a_simulation_of_whole_tables(shape, scaling):
    """Two simulations differ by chance, so the count may lie anywhere between those of two nearby percentiles."""
    random, counts = np.random.default_rng(1), set()
    noise = random.normal(size=(500, *shape))
    noise = (noise - noise.mean(axis=1, keepdims=True)) / noise.std(axis=1, keepdims=True)
    for _ in range(12):
        rows = with_signal(random, *shape)
        actual = oracle(rows, scaling)[0].singular_values_
        chance = np.linalg.svd(noise * (rows.std(axis=0) if scaling == "none" else 1), compute_uv=False)
        passes = actual > np.percentile(chance[:, : len(actual)], [99, 88], axis=0)
        least, most = np.maximum(passes.argmin(axis=1), 1)
        counts.add(count := kept(rows, "parallel", scaling=scaling))
        assert least <= count <= most
    assert len(counts) > 1


@pytest.mark.parametrize(
    ("rows", "rule", "code"),
    [
        (correlated(5, 9), "mle", "rule_undefined"),
        (correlated(9, 1), "mle", "rule_undefined"),
        (with_singular_values(30, 4, [3, 1, 1, 0.5]), "mle", "rule_undefined"),
        (correlated(500, 900), "parallel", "rule_too_costly"),
    ],
)
def test_a_rule_that_is_undefined_or_too_costly_is_refused(rows, rule, code):
    with pytest.raises(InvalidInput) as raised:
        kept(rows, rule, scaling="none")
    assert raised.value.code == code
