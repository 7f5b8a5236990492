"""Health and metrics."""

from fastapi import Response

from app.api import schemas
from app.api.http.answers import respond
from app.api.http.operations import Call, Router
from app.api.http.telemetry import metrics_text
from app.options import Options

router = Router("health")


@router.route("GET", "/health/live", "checkLive", answer=schemas.Health, access="public", work="instant")
def check_live(call: Call[Options]) -> Response:
    """Say that the process is answering."""
    return respond(schemas.Health("ok"))


@router.route("GET", "/health/ready", "checkReady", answer=schemas.Health, access="public")
def check_ready(call: Call[Options]) -> Response:
    """Say that the store can be reached, or answer 503."""
    call.service.blobs.check()
    return respond(schemas.Health("ok"))


@router.route("GET", "/metrics", "getMetrics", access="public", documented=False)
def get_metrics(call: Call[Options]) -> Response:
    return Response(metrics_text(), media_type="text/plain; version=0.0.4; charset=utf-8")
