"""Jobs over files that are too many or too large to post."""

from functools import partial
from typing import Any

from fastapi import Response

from app.api import schemas
from app.api.http.answers import respond
from app.api.http.operations import Call, Router
from app.api.http.problems import problem_of
from app.api.paging import PageOptions, page
from app.options import Options
from app.service.jobs import work
from app.store.jobs import Job

router = Router("jobs")


def _replay(call: Call[Any], job_id: str) -> Response:
    return _accepted(call.service.runner.jobs.get(job_id))


starting_route = partial(router.route, "POST", body="options", answer=schemas.Job, statuses=(202,), replay=_replay)


@starting_route("/v1/jobs/fit", "startFitJob", options=work.FitJobOptions)
def start_fit_job(call: Call[work.FitJobOptions]) -> Response:
    """Fit a model to files where they lie."""
    return _accepted(work.start_fit(call.service, call.options))


@starting_route("/v1/jobs/transform", "startTransformJob", options=work.TransformJobOptions, work="heavy")
def start_transform_job(call: Call[work.TransformJobOptions]) -> Response:
    """Write the scores of files to a folder.

    The Parquet files that it writes have names that sort in the rows' order. They appear when all are ready, and
    `_SUCCESS` follows them. It never overwrites anything.
    """
    return _accepted(work.start_transform(call.service, call.options))


@router.route("GET", "/v1/jobs", "listJobs", options=PageOptions, answer=schemas.JobList, access="read")
def list_jobs(call: Call[PageOptions]) -> Response:
    """List the jobs, newest first."""
    jobs = map(_described, call.service.runner.jobs.newest_first(call.options.cursor))
    return respond(schemas.JobList(*page(jobs, call.options, lambda job: job.id)))


@router.route("GET", "/v1/jobs/{id}", "getJob", answer=schemas.Job, access="read")
def get_job(call: Call[Options]) -> Response:
    """Say how far a job has come."""
    return respond(_described(call.service.runner.jobs.get(call.path["id"])))


@router.route("POST", "/v1/jobs/{id}/cancel", "cancelJob", answer=schemas.Job)
def cancel_job(call: Call[Options]) -> Response:
    """Stop a job.

    One that has ended stays as it is. A transform that is stopped leaves no scores.
    """
    return respond(_described(call.service.runner.cancel(call.path["id"])))


@router.route("DELETE", "/v1/jobs/{id}", "deleteJob", statuses=(204,))
def delete_job(call: Call[Options]) -> Response:
    """Delete the record of a job that has ended, and leave what it made.

    Records are also deleted after 30 days.
    """
    call.service.runner.jobs.delete(call.path["id"])
    return Response(status_code=204)


def _accepted(job: Job) -> Response:
    return respond(_described(job), status=202, headers={"Location": f"/v1/jobs/{job.id}"})


def _described(job: Job) -> schemas.Job:
    shown = job.model_dump(exclude={"failure", "warnings", "alive_until"})
    return schemas.Job(**shown, error=problem_of(job.failure.error()) if job.failure else None, warnings=job.warnings)
