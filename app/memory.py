"""The memory budget. Work says what it will hold before it allocates, and waits until that fits beside the rest."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from app.cancellation import check_cancelled
from app.errors import Remedy, TooLarge

_UNCOUNTED_BYTES = 16 << 20  # so that small work never waits behind large work
_POLL_SECONDS = 0.05  # for cancellation


@dataclass(eq=False)
class _Lease:
    budget: "Budget"
    nbytes: int = 0
    has_ended: bool = False  # a copy of its context may live on, and must not make it a holder again


_lease: ContextVar[_Lease | None] = ContextVar("memory_lease", default=None)


def reserve(nbytes: float, what: str, remedies: Iterable[Remedy] = ()) -> None:
    """Declare that this request will hold about `nbytes` at its peak. Its largest figure counts, until it ends.

    `what` begins a sentence: "A table of 5,000 columns". Outside a lease this does nothing. It may wait, so never
    call it under a lock that another request could want.
    """
    if not (lease := _lease.get()) or lease.has_ended:
        return
    if nbytes > (total := lease.budget.total):
        detail = (
            f"{what} needs about {nbytes / 1e6:,.0f} MB of memory. That is past PCA_MEMORY_BYTES, which is {total:,}. "
            "Ask for less, or raise that setting."
        )
        raise TooLarge("max_memory", detail, remedies=remedies)
    if nbytes > max(lease.nbytes, _UNCOUNTED_BYTES):
        lease.budget.grow(lease, int(nbytes))


def is_contended() -> bool:
    """Whether any work is waiting for memory."""
    return bool((lease := _lease.get()) and lease.budget.waiting)


class Budget:
    """The bytes that one process's heavy requests and jobs may hold together."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.waiting: list[_Lease] = []  # oldest first; a lease is here once for each of its waiting threads
        self._holders: set[_Lease] = set()
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def lease(self) -> Iterator[None]:
        """Count what `reserve` declares in this context and its copies. Enter it on a thread that may wait."""
        token = _lease.set(lease := _Lease(self))
        try:
            yield
        finally:
            _lease.reset(token)
            lease.has_ended = True
            with self._changed:
                self._holders.discard(lease)
                self._changed.notify_all()

    def grow(self, lease: _Lease, nbytes: int) -> None:
        with self._changed:
            self.waiting.append(lease)
            try:
                while nbytes > lease.nbytes and not self._may_grow(lease, nbytes):
                    check_cancelled()
                    self._changed.wait(_POLL_SECONDS)
                lease.nbytes = max(lease.nbytes, nbytes)
                self._holders.add(lease)
            finally:
                self.waiting.remove(lease)

    def _may_grow(self, lease: _Lease, nbytes: int) -> bool:
        fits = nbytes + sum(other.nbytes for other in self._holders - {lease}) <= self.total
        if lease not in self._holders:
            return fits and lease is self.waiting[0]
        # If every holder waits for another, none would ever end. So the largest overdraws the budget.
        return fits or (self._holders <= set(self.waiting) and lease.nbytes == max(h.nbytes for h in self._holders))
