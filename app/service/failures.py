"""Any exception as an error that a caller can be told."""

import errno

from app.errors import Damaged, OutOfSpace, ServiceError, Unavailable
from app.logs import log, log_failure


def explained(error: Exception) -> ServiceError:
    if isinstance(error, Damaged):
        log(error.code, "error", detail=error.detail)
    if isinstance(error, ServiceError):
        return error
    log_failure("failure", error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return OutOfSpace(
            "disk_full", "The disk is full, and nothing was stored. Delete models or make room, then try again."
        )
    if isinstance(error, MemoryError):
        return Unavailable("out_of_memory", "The service ran out of memory. Try again shortly, or with less at a time.")
    return ServiceError(
        "internal_error", "The service failed, through no fault of the request. Its log has this request id."
    )
