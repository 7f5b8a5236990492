"""What must not change a fit, as properties of seeded tables on both sides of the wide-to-tall point."""

import numpy as np
import pytest

from app.core.fitting import Recipe, fit
from app.core.summary import merge, summarise
from tests.core.tables import SCALINGS, correlated, fitted
from tests.support import assert_close


def cases():
    for seed in range(100):
        random = np.random.default_rng(seed)
        rows = correlated(random.choice([4, 9, 10, 11, 60]), random.choice([3, 10, 25]), seed)
        yield random, rows, {"n_components": 2, "scaling": SCALINGS[seed % 4], "whiten": seed % 3 == 0}


def assert_same_fit(one, other, rows):
    assert one.n_samples == other.n_samples
    assert_close(one.eigenvalues, other.eigenvalues)
    assert_close(one.transform(rows), other.transform(rows))


def test_the_order_of_the_rows_changes_nothing():
    for random, rows, recipe in cases():
        assert_same_fit(fitted(random.permutation(rows), **recipe), fitted(rows, **recipe), rows)


def test_the_order_of_the_columns_changes_no_score():
    for random, rows, recipe in cases():
        shuffled = random.permutation(rows, axis=1)
        assert_close(fitted(shuffled, **recipe).transform(shuffled), fitted(rows, **recipe).transform(rows))


def test_a_shift_changes_no_score():
    for random, rows, recipe in cases():
        shift = random.choice([-1e6, 1e9, 1.7e12], rows.shape[1])
        shifted = rows + shift
        rows = shifted - shift  # the same rows, as the shift rounded them
        assert_close(fitted(shifted, **recipe).transform(shifted), fitted(rows, **recipe).transform(rows))


@pytest.mark.parametrize("offset", [0, 1e9, 1.7e12])
def test_any_split_merged_in_any_order_and_grouping_equals_one_fit(offset):
    for random, rows, recipe in cases():
        rows = rows + offset
        cuts = np.unique(random.integers(1, len(rows), random.integers(1, 12)))
        parts = [summarise(part) for part in np.split(rows, cuts)]
        while len(parts) > 1:
            random.shuffle(parts)
            some = random.integers(2, len(parts) + 1)
            parts[:some] = [merge(parts[:some]).rotated()]
        assert_same_fit(fit(parts[0], Recipe(**recipe)).pca, fitted(rows, **recipe), rows)


@pytest.mark.parametrize("size", [1, 7, 30, 31, 1024])
def test_the_size_of_the_blocks_changes_nothing(size):
    rows = correlated(2500, 30) + 1.7e12
    summary = merge(summarise(rows[start : start + size]) for start in range(0, len(rows), size))
    assert_same_fit(fit(summary, Recipe()).pca, fitted(rows), rows)


def test_merging_leaves_its_parts_as_they_were():
    parts = [summarise(correlated(count, 5)) for count in (20, 3, 20)]
    before = [part.scatter_or_factor.copy() for part in parts]
    merge(parts)
    assert all(map(np.array_equal, before, (part.scatter_or_factor for part in parts)))


def test_selecting_columns_equals_fitting_only_those():
    for random, rows, recipe in cases():
        chosen = random.permutation(rows.shape[1])[: random.integers(3, rows.shape[1] + 1)]
        narrowed = fit(summarise(rows).rotated().select(chosen), Recipe(**recipe)).pca
        assert_same_fit(narrowed, fitted(rows[:, chosen], **recipe), rows[:, chosen])


def test_all_the_components_bring_the_rows_back():
    for _, rows, recipe in cases():
        pca = fitted(rows, **recipe | {"n_components": min(len(rows) - 1, rows.shape[1])})
        assert_close(pca.inverse_transform(pca.transform(rows)), rows)


def test_fewer_components_lose_just_the_variance_left_out():
    for _, rows, recipe in cases():
        pca = fitted(rows, **recipe)
        lost = (((pca.reconstruct(rows, 1) - rows) / pca.scale) ** 2).sum() / (len(rows) - 1)
        assert_close(lost, pca.eigenvalues[1:].sum())
