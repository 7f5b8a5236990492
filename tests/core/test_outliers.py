import pickle

import numpy as np
import pytest

from app.core.outliers import fit_screen, screen_of
from app.core.summary import summarise
from tests.core.tables import HARD, correlated
from tests.support import WINE_ROWS

SCREENS = {"rows": fit_screen, "summary": lambda rows: screen_of(summarise(rows).rotated())}


@pytest.mark.parametrize("kind", SCREENS)
@pytest.mark.parametrize("width", [1, 2, 8, 300])
@pytest.mark.parametrize("count", [2, 6, 20, 200])
def test_normal_rows_are_spared_whether_or_not_they_set_the_screen(count, width, kind):
    tables = [correlated(count + 200, width, seed) for seed in range(3)]
    flags = np.array([SCREENS[kind](rows[:count]).flags(rows) for rows in tables])
    assert flags[:, :count].mean() <= 0.01
    assert flags[:, count:].mean() <= 0.01


@pytest.mark.parametrize("name", [name for name in HARD if name != "two rows"])
@pytest.mark.parametrize("size", [1e3, 1e300])
def test_one_gross_row_is_the_only_one_flagged(name, size):
    rows = HARD[name][0][:300].copy()
    rows[3] += size * rows.std(axis=0)
    screen = pickle.loads(pickle.dumps(fit_screen(rows)))
    assert np.flatnonzero(screen.flags(rows)).tolist() == [3]
    assert np.maximum(*screen.distances(rows))[3] > 2


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_of_outliers_cannot_hide_itself(seed):
    rows, moved = WINE_ROWS.copy(), np.arange(178) % 10 == 0
    rows[moved] += 3 * rows.std(axis=0) * np.random.default_rng(seed).choice([-1, 1], 13)
    for screen in fit_screen(rows), screen_of(summarise(rows[~moved])):
        assert screen.flags(rows[moved]).all()
        assert screen.flags(rows[~moved]).mean() < 0.04


@pytest.mark.parametrize("kind", SCREENS)
def test_rare_values_of_binary_and_count_columns_are_no_outliers(kind):
    random = np.random.default_rng(0)
    binary, counts = random.random((2_000, 3)) < [0.005, 0.05, 0.4], random.poisson([0.05, 0.5], (2_000, 2))
    rows = np.hstack([binary, counts, correlated(2_000, 2), np.full((2_000, 1), 0.1)])
    screen = SCREENS[kind](rows)
    assert screen.flags(rows).mean() <= 0.01
    assert screen.flags(rows[binary[:, 0]]).mean() <= 0.2
    assert screen.flags(rows[:1] + 99 * np.eye(8)[:5]).all()


def test_equal_rows_flag_none_and_a_gap_has_no_distance():
    assert not fit_screen(np.ones((20, 3))).flags(np.ones((20, 3))).any()
    assert np.isnan(fit_screen(correlated(20, 3)).distances(np.array([[1, np.nan, 2]]))).all()


RANDOM = np.random.default_rng(0)
CLEAN = {
    "wide": correlated(50, 3000),
    "lognormal": RANDOM.lognormal(size=(2000, 8)),
    "exponential": RANDOM.exponential(size=(2000, 5)),
    "skewed and correlated": np.exp(correlated(2000, 12) / 8),
    "heavy-tailed": RANDOM.standard_t(4, (2000, 12)),
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_clean_table_keeps_its_rows_and_a_cluster_in_it_is_still_found(name):
    rows = CLEAN[name].copy()
    assert fit_screen(rows).flags(rows).mean() <= 0.01
    rows[::10] += 6 * rows.std(axis=0) * np.resize([1, -1, -1], rows.shape[1])
    flags = fit_screen(rows).flags(rows)
    assert flags[::10].all()
    assert flags.mean() <= 0.12
