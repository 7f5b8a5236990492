import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from app.core.recall import recall_at, recall_counts

VECTORS = np.random.default_rng(0).normal(size=(300, 40)) * 0.9 ** np.arange(40)


def test_recall_is_the_share_of_scikit_learns_neighbours_that_are_kept():
    true, *found = (
        NearestNeighbors(n_neighbors=10, metric="cosine").fit(VECTORS[:, :count]).kneighbors()[1]
        for count in (40, 4, 16)
    )
    expected = [np.mean(list(map(np.isin, rows, true))) for rows in found]
    assert recall_at(VECTORS, VECTORS, [4, 16, 40]) == pytest.approx([*expected, 1])


def test_duplicates_zeros_and_few_rows_lose_nothing():
    for rows in np.repeat(VECTORS[:5], 30, axis=0), np.vstack([VECTORS, 0 * VECTORS[:3]]), VECTORS[:2]:
        assert recall_at(rows, -3 * rows[:, ::-1], [40]) == [1]


@pytest.mark.parametrize(("kept", "counts"), [(3, [3]), (8, [8]), (9, [8, 9]), (64, [8, 16, 32, 64])])
def test_the_counts_double_up_to_the_models_own(kept, counts):
    assert recall_counts(kept) == counts
