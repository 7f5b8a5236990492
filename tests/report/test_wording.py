"""How figures are shown."""

import pytest

from app.report.wording import apart


@pytest.mark.parametrize(
    ("seen", "expected", "shown"),
    [
        (162, 99.74, ("162", "100")),
        (120.36, 120.4481, ("120.360", "120.448")),
        (2007, 2009.4, ("2007.0", "2009.4")),
        (17000, -0.2, ("17,000", "0")),
        (2e-9, -1.234e-9, ("2e−09", "−1.23e−09")),
        (3, 3, ("3", "3")),
    ],
)
def test_a_seen_and_an_expected_value_get_the_digits_that_tell_them_apart(seen, expected, shown):
    assert apart(seen, expected) == shown
