"""Jobs over files that are too many or too large to post."""

from functools import partial
from typing import Any

from app.api import schemas
from app.api.http.operations import Call, Router
from app.api.http.problems import problem_of
from app.options import Options
from app.service.jobs import work
from app.store.jobs import Job

router = Router("jobs")


def _replay(call: Call[Any], job_id: str) -> schemas.Job:
    return _accepted(call, call.service.runner.jobs.get(job_id))


starting_route = partial(router.route, "POST", body="options", statuses=(202,), replay=_replay)


@starting_route("/v1/jobs/fit")
def start_fit_job(call: Call[work.FitJobOptions]) -> schemas.Job:
    """Fit a model to files where they lie."""
    return _accepted(call, work.start_fit(call.service, call.options))


@starting_route("/v1/jobs/transform", work="heavy")
def start_transform_job(call: Call[work.TransformJobOptions]) -> schemas.Job:
    """Write the scores of files to a folder.

    The Parquet files that it writes have names that sort in the rows' order. They appear when all are ready, and
    `_SUCCESS` follows them. It never overwrites anything.
    """
    return _accepted(call, work.start_transform(call.service, call.options))


@router.route("GET", "/v1/jobs", answer=schemas.JobList, access="read")
def list_jobs(call: Call[schemas.PageOptions]) -> dict[str, Any]:
    """List the jobs, newest first."""
    jobs = map(_described, call.service.runner.jobs.newest_first(call.options.cursor))
    return schemas.page(jobs, call.options, lambda job: job.id)


@router.route("GET", "/v1/jobs/{id}", access="read")
def get_job(call: Call[Options]) -> schemas.Job:
    """Say how far a job has come."""
    return _described(call.service.runner.jobs.get(call.path["id"]))


@router.route("POST", "/v1/jobs/{id}/cancel")
def cancel_job(call: Call[Options]) -> schemas.Job:
    """Stop a job.

    One that has ended stays as it is. A transform that is stopped leaves no scores.
    """
    return _described(call.service.runner.cancel(call.path["id"]))


@router.route("DELETE", "/v1/jobs/{id}", statuses=(204,))
def delete_job(call: Call[Options]) -> None:
    """Delete the record of a job that has ended, and leave what it made.

    Records are also deleted after 30 days.
    """
    call.service.runner.jobs.delete(call.path["id"])


def _accepted(call: Call[Any], job: Job) -> schemas.Job:
    call.response_headers["Location"] = f"/v1/jobs/{job.id}"
    return _described(job)


def _described(job: Job) -> schemas.Job:
    shown = job.model_dump(exclude={"failure", "warnings", "alive_until"})
    return schemas.Job(**shown, error=problem_of(job.failure.error()) if job.failure else None, warnings=job.warnings)
