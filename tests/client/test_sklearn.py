import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pca_client.sklearn import RemotePCA
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks

from tests.support import WINE_COLUMNS, WINE_ROWS, assert_close, oracle

FRAME = pd.DataFrame(WINE_ROWS, range(1000, 1178), WINE_COLUMNS)
CULTIVARS = [0] * 59 + [1] * 71 + [2] * 48


@pytest.mark.parametrize(
    "table", [WINE_ROWS, FRAME, pd.DataFrame(WINE_ROWS), pl.from_pandas(FRAME), sparse.csr_array(WINE_ROWS)]
)
def test_it_agrees_with_scikit_learn(server, table):
    expected, scores = oracle(WINE_ROWS, "standard_sample", whiten=True)
    pca = RemotePCA(server.url, 13, scaling="standard_sample", whiten=True)
    found = pca.fit_transform(table)
    assert (type(found), pca.n_features_in_) == (np.ndarray, 13)
    assert_close(found, scores, 1e-8)
    assert_close(pca.explained_variance_ratio_, expected.explained_variance_ratio_)
    assert_close(pca.inverse_transform(found), WINE_ROWS)


def test_it_clones_and_pickles_in_a_search(server):
    pipeline = Pipeline([("pca", RemotePCA(server.url)), ("model", LogisticRegression())])
    best = GridSearchCV(pipeline, {"pca__n_components": np.array([1, 3])}, cv=2).fit(FRAME, CULTIVARS).best_estimator_
    assert pickle.loads(pickle.dumps(best)).score(FRAME, CULTIVARS) > 0.9
    assert best[:1].get_feature_names_out().tolist() == ["PC1", "PC2", "PC3"]
    with pytest.raises(NotFittedError):
        clone(best["pca"]).transform(FRAME)


def test_set_output_gives_a_frame_of_scores_alone(server):
    pca = RemotePCA(server.url, 2, categorical_columns=["cultivar"], options={"weight_column": "w"})
    scores = pca.set_output(transform="pandas").fit_transform(FRAME.assign(cultivar=CULTIVARS, w=2))
    assert (list(scores.columns), list(scores.index)) == (["PC1", "PC2"], list(FRAME.index))


def test_its_models_expire_unless_told_otherwise(server, remote):
    assert remote.model(RemotePCA(server.url).fit(FRAME).model_id_).expires_at
    assert remote.model(RemotePCA(server.url, ttl_seconds=None).fit(FRAME).model_id_).expires_at is None


@pytest.mark.filterwarnings("ignore::pca_client.PCAWarning")
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, lambda frame: frame.to_numpy(float)])
def test_every_row_and_column_is_analysed_as_scikit_learn_does(server, kind):
    frame = FRAME.assign(id=range(178), red=np.arange(178) % 3 == 0, hue=FRAME["hue"].where(FRAME["hue"] < 1.4, -999))
    frame = pd.concat([frame, frame.mean().to_frame().T.astype({"red": bool})])
    ours, theirs = RemotePCA(server.url, 3, scaling="none").fit(kind(frame)), PCA(3, svd_solver="full").fit(frame)
    for name in (name for name in vars(theirs) if name.endswith("_") and name != "feature_names_in_"):
        assert_close(getattr(ours, name), getattr(theirs, name), 1e-8)


def test_text_is_a_value_error_that_names_its_column(server):
    with pytest.raises(ValueError, match="'note'"):
        RemotePCA(server.url).fit(FRAME.assign(note="a"))


@pytest.mark.parametrize("small", [0, 1000])
def test_a_pickle_outlives_its_model(server, remote, monkeypatch, small):
    monkeypatch.setattr("pca_client.sklearn._SMALL_SUMMARY_CELLS", small)
    frame = FRAME.assign(cultivar=CULTIVARS)
    pca = RemotePCA(server.url, 2, categorical_columns="cultivar").fit(frame)
    kept, scores = pickle.dumps(pca), pca.transform(frame)
    remote.model(pca.model_id_).delete()
    assert_close(pickle.loads(kept).transform(frame), scores, 0)


@pytest.mark.filterwarnings("ignore::pca_client.PCAWarning", "ignore::sklearn.exceptions.SkipTestWarning")
def test_it_passes_scikit_learns_estimator_checks(server):
    results = estimator_checks.check_estimator(RemotePCA(server.url), on_fail=None)
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
    ):
        check("RemotePCA", RemotePCA(server.url))


def test_feature_columns_has_an_id_analysed(server):
    frame = FRAME.rename(columns={"hue": "id"})
    pca = RemotePCA(server.url, 2, feature_columns=frame.columns)
    assert_close(pca.fit_transform(frame), oracle(WINE_ROWS)[1][:, :2])


@pytest.mark.parametrize(("n_components", "kept"), [(0.9, 8), ("mle", 12)])
def test_n_components_takes_what_scikit_learns_does(server, n_components, kept):
    assert RemotePCA(server.url, n_components).fit(WINE_ROWS).n_components_ == kept


def test_nothing_shows_its_key():
    pipeline = clone(Pipeline([("pca", RemotePCA("http://127.0.0.1:1", api_key="hunter2"))]))
    for shown in pipeline, clone(pipeline).set_params(pca__api_key="hunter2\0"):
        assert "hunter2" not in f"{shown!r} {shown.get_params()} {shown._repr_html_()} {shown[0]._repr_html_()}"
    with pytest.raises(ValueError, match="API key") as refused:
        shown.fit(FRAME)
    assert "hunter2" not in str(refused.value)
