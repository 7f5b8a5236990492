"""Starting jobs and waiting for them."""

import io

import numpy as np
import polars as pl

from tests.support import answer, wait_until

ROWS = np.random.default_rng(0).normal(size=(6000, 6)) @ np.random.default_rng(1).normal(size=(6, 6)) + 1e6
FRAME = pl.DataFrame(ROWS, schema=list("abcdef")).with_columns(note=pl.format('row {}\n"quoted"', pl.int_range(6000)))


def files_of(kind):
    """The frame in three files, the later ones with their columns in reverse."""
    for number in range(3):
        part, content = FRAME.slice(2000 * number, 2000), io.BytesIO()
        part = part.select(part.columns[::-1]) if number else part
        if kind == "csv":
            part.write_csv(content)
        else:
            part.write_parquet(content, row_group_size=300)
        yield f"part-{number}.{kind}", content.getvalue()


def start(client, kind, **request):
    response = client.post(f"/v1/jobs/{kind}", json=request)
    job = answer(response, 202)
    assert response.headers["location"] == f"/v1/jobs/{job['id']}"
    return job


def watch(client, job, until):
    """The job, once the condition holds for it."""
    return wait_until(lambda: until(now := answer(client.get(f"/v1/jobs/{job['id']}"))) and now, 120)


def outcome(client, job):
    return watch(client, job, lambda now: now["status"] not in ("queued", "running"))


def run(client, kind, **request):
    job = outcome(client, start(client, kind, **request))
    assert (job["status"], job["progress"]) == ("succeeded", 1), job
    return job
