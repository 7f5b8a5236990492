import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from app.core.fitting import Recipe
from app.core.imported import inconsistency, pca_from_parameters
from app.errors import InvalidInput
from tests.core.tables import correlated
from tests.support import assert_close

ROWS = np.insert(correlated(200, 7), 2, 5.0, axis=1)


def elsewhere(rows, count, *, scaled, whiten=False):
    """scikit-learn's parameters, and its scores."""
    scaler = StandardScaler(with_std=scaled).fit(rows)
    pca = PCA(count, whiten=whiten, svd_solver="full").fit(scaler.transform(rows))
    pca.components_[1] *= -1
    parameters = {
        "mean": scaler.mean_,
        "components": pca.components_,
        "explained_variance": pca.explained_variance_,
        "total_variance": pca.explained_variance_[0] / pca.explained_variance_ratio_[0],
        "n_samples": len(rows),
        "scale": scaler.scale_,
        "whiten": whiten,
    }
    return parameters, pca.transform(scaler.transform(rows))


@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-10), ("f4", 1e-5)])
@pytest.mark.parametrize(("count", "scaled", "estimated"), [(3, True, False), (7, False, False), (3, False, True)])
def test_it_gives_the_scores_that_it_gave_there(count, scaled, estimated, dtype, tolerance):
    parameters, scores = elsewhere(ROWS.astype(dtype), count, scaled=scaled, whiten=scaled)
    pca, guessed = pca_from_parameters(**parameters)
    assert_close(pca.transform(ROWS), scores, tolerance)
    assert guessed == estimated
    assert_close(pca.std, ROWS.std(axis=0, ddof=1), 0.3 if estimated else tolerance)
    assert inconsistency(pca, None, Recipe()) is None


GOOD = elsewhere(ROWS, 3, scaled=True, whiten=True)[0]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mean", [0, 0]),
        ("mean", [np.nan] * 8),
        ("scale", [1] * 7 + [0]),
        ("scale", [[1] * 8]),
        ("components", []),
        ("components", [[1, 0], [0]]),
        ("components", GOOD["components"] * 1.01),
        ("components", GOOD["components"][[0, 0, 1]]),
        ("explained_variance", [1, 2, 0.5]),
        ("explained_variance", [2, 1]),
        ("explained_variance", [2, 1, 0]),
        ("explained_variance", [2, 1, -1]),
        ("total_variance", 1),
        ("total_variance", np.inf),
        ("n_samples", 3),
    ],
)
def test_a_faulty_member_is_named(name, value):
    with pytest.raises(InvalidInput, match=f"^{name} ") as raised:
        pca_from_parameters(**GOOD | {name: value})
    assert raised.value.code == "invalid_parameters"
