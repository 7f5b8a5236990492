"""One sample of rows, however they arrive."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from app.pipeline.sample import Candidates, Sample, row_keys
from tests.core.tables import correlated
from tests.jobs_support import run

ROWS = np.arange(5000.0)[:, np.newaxis]


def sampled(start, stop, step, eligible):
    sample = Sample(100, first_row=start)
    for block in (slice(at, min(at + step, stop)) for at in range(start, stop, step)):
        encoded = SimpleNamespace(matrix=ROWS[block], weights=2 * ROWS[block, 0], gaps=None)
        sample.add(Candidates(encoded, eligible[block]))
    return pickle.loads(pickle.dumps(sample))


@pytest.mark.parametrize(("part", "step"), [(5000, 5000), (5000, 7), (600, 250), (30, 30)])
def test_the_rows_with_the_lowest_keys_are_kept_wherever_blocks_and_parts_are_cut(part, step):
    eligible, whole = ROWS[:, 0] % 3 > 0, Sample(100)
    for start in range(0, 5000, part):
        whole.add(sampled(start, min(start + part, 5000), step, eligible))
    expected = np.sort(np.argsort(np.where(eligible, row_keys(0, 5000), 9))[:100])
    assert (whole.total, whole.rows[:, 0].tolist()) == (5000, expected.tolist())
    assert (whole.weights == 2 * expected).all()


def test_a_sample_of_no_eligible_row_is_empty():
    assert not sampled(0, 50, 10, np.zeros(50, bool))


def test_a_job_drops_the_outliers_that_an_upload_drops(job_server, job_folder):
    rows = (correlated(6000, 2) + np.random.default_rng(0).standard_t(2, (6000, 2))).round(1)
    np.savetxt(path := job_folder / "rows.csv", rows, "%.1f", ",", header="a,b", comments="")
    client = job_server.client
    job = run(client, "fit", source=str(path), outliers="drop")
    of_job, uploaded = client.get(f"/v1/models/{job['model_id']}").json(), client.fit(rows, outliers="drop")
    assert of_job["n_rows_dropped"] == uploaded["n_rows_dropped"] > 0
    assert of_job["explained_variance"] == pytest.approx(uploaded["explained_variance"], rel=1e-9)
