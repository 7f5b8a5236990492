"""The one-row path gives the very bytes of the general one, and gives way on anything unusual."""

import numpy as np
import pytest

from app.model.export import from_export
from app.service.shortcut import plain_scores

ROWS = np.array([[1, 3], [3, 1], [4, 5], [5, 7]]) / 100
PLAIN = ["[[2, 0.1], [3e5, 4]]", '{"data": [[2, 3]], "columns": ["x1", "x2"]}']
UNUSUAL = [
    '{"data": [[2, 3]], "columns": ["x2", "x1"]}',
    '{"data": [[2, 3]], "n_components": 1}',
    *("[[1, [2]]]", "[[1, true]]", "[[1, null]]", "[[1, 2, 3]]", "[[1e308, -1e308]]", "[[1, 2]"),
]


def both_ways(client, options, body):
    """What the shortcut makes of the body, and the general path's answer. The server's own must equal the latter."""
    model = client.fit(ROWS, **options)
    request = {"media_type": "application/json", "headers": {"x-request-id": "same"}}
    served, general = (client.apply(model, "transform", body, **request, **more) for more in ({}, {"format": "json"}))
    assert (served.status_code, served.text) == (general.status_code, general.text)
    return plain_scores(from_export(client.part(model, "export"))[0], body.encode()), general


@pytest.mark.parametrize("body", PLAIN)
@pytest.mark.parametrize(
    "options",
    [{}, {"whiten": True}, {"na_values": 9}, {"center": False}, {"preprocess": "log1p"}, {"missing": "estimate"}],
    ids=str,
)
def test_plain_rows_take_the_shortcut(client, options, body):
    quick, general = both_ways(client, options, body)
    assert (general.status_code, quick) == (200, general.content)


@pytest.mark.parametrize("body", UNUSUAL)
@pytest.mark.parametrize("missing", ["error", "mean"])
def test_an_unusual_body_is_left_to_the_general_path(client, missing, body):
    assert both_ways(client, {"missing": missing}, body)[0] is None


@pytest.mark.parametrize(
    "options",
    [
        {"na_values": 2},
        {"na_values": 2, "missing": "mean"},
        {"feature_columns": ["x2", "x1"]},
        {"label_columns": "x1"},
        {"categorical_columns": "x1"},
    ],
    ids=str,
)
def test_rows_that_a_model_must_rearrange_or_fill_are_left_to_the_general_path(client, options):
    assert both_ways(client, options, PLAIN[0])[0] is None
