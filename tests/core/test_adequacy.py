import numpy as np
import pytest

from app.core.adequacy import adequacy_of, rank_of
from app.core.summary import summarise
from app.errors import InvalidInput
from tests.core.tables import correlated, fitted
from tests.support import WINE_ROWS, assert_close


@pytest.mark.parametrize("units", [1, np.logspace(-100, 100, 13)])
def test_wine_has_the_figures_of_r_in_any_units(units):
    """From R 4.5.3; KMO and Bartlett's test from psych 2.6.1."""
    found = adequacy_of(summarise(WINE_ROWS * units))
    assert_close(found.kmo, 0.7786821205606519)
    assert_close(found.kmo_by_column[:3], [0.7277436803599082, 0.7991414776781093, 0.4356840398449747])
    assert_close(found.vif[:3], [2.460371501367047, 1.6566474693528113, 2.1854479260672446])
    assert_close(found.bartlett.statistic, 1317.180809472437)
    assert_close(found.bartlett.p_value, 2.468617032425936e-224, 1e-8)
    assert (found.bartlett.df, found.suitable) == (78, True)


def test_vif_follows_from_regressing_a_column_on_the_rest():
    rows = correlated(40, 5)
    centred = rows - rows.mean(axis=0)
    residuals = [np.linalg.lstsq(np.delete(centred, i, axis=1), centred[:, i])[1][0] for i in range(5)]
    assert_close(adequacy_of(summarise(rows)).vif, (centred**2).sum(axis=0) / residuals)


def test_independent_columns_are_unsuitable_and_two_correlated_ones_are_suitable():
    noise = np.random.default_rng(0).normal(size=(200, 6))
    assert not adequacy_of(summarise(noise)).suitable
    for column in range(1, 6):
        assert adequacy_of(summarise(noise[:, [0]] + noise[:, [0, column]])).suitable


def test_units_hide_no_rank():
    rows = correlated(50, 4) @ correlated(4, 6) * [1e40, 1, 1, 1, 1e-40, 1]
    assert rank_of(summarise(rows), fitted(rows, scaling="none").eigenvalues) == 4


def test_indicators_lower_the_rank_and_leave_the_rest_undefined():
    rows = np.hstack([correlated(60, 2), np.eye(3)[np.arange(60) % 3]])
    assert rank_of(summarise(rows), fitted(rows).eigenvalues, dependent=1) == 4
    with pytest.raises(InvalidInput, match="categorical"):
        adequacy_of(summarise(rows), dependent=1)


def test_rows_of_no_weight_add_nothing_to_bartletts_statistic():
    weighted = adequacy_of(summarise(WINE_ROWS, np.repeat([3, 1e-14], 89)))
    assert_close(weighted.bartlett.statistic, adequacy_of(summarise(WINE_ROWS[:89])).bartlett.statistic)
