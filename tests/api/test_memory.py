"""The memory budget: who waits, who is refused, and that nobody waits for ever."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from app.cancellation import stop_signal
from app.errors import Cancelled, TooLarge, remedy
from app.memory import Budget, reserve
from app.pipeline.threads import Workers
from tests.support import WINE, answer, problem, wait_until

GB = 10**9


@pytest.fixture
def budget():
    return Budget(10 * GB)


@pytest.fixture
def start(budget):
    """Runs a function on a thread, as a request of its own. What still waits at the end is cancelled."""
    stop = threading.Event()

    def request(work):
        stop_signal.set(stop)
        with budget.lease():
            return work()

    with ThreadPoolExecutor(4) as pool:
        yield lambda work: pool.submit(request, work)
        stop.set()


def test_outside_a_request_nothing_is_counted(budget):
    reserve(1000 * GB, "A table")
    with budget.lease(), pytest.raises(TooLarge) as refusal:
        reserve(11 * GB, "A table", [remedy("Keep ten components", n_components=10)])
    assert refusal.value.code == "max_memory"
    assert refusal.value.detail.startswith("A table needs about 11,000 MB of memory. That is past PCA_MEMORY_BYTES")
    assert refusal.value.remedies[0].options == (("n_components", "10"),)


def test_work_that_outlives_its_request_cannot_hold_that_requests_lease(budget, start):
    with budget.lease():
        context = copy_context()
    context.run(reserve, 9 * GB, "A job's table")
    start(lambda: reserve(9 * GB, "A table")).result(10)


def test_the_largest_figure_counts_and_others_wait_in_order(budget, start):
    with budget.lease():
        for size in 3, 6, 2:
            reserve(size * GB, "A table")
        start(lambda: reserve(4 * GB, "A table that fits")).result(10)
        large = start(lambda: reserve(5 * GB, "A large table"))
        wait_until(lambda: len(budget.waiting) == 1)
        later = start(lambda: reserve(GB, "A table that would fit"))
        wait_until(lambda: len(budget.waiting) == 2)
        start(lambda: reserve(1000, "A tiny table")).result(10)
        assert not large.done()
        assert not later.done()
    large.result(10)
    later.result(10)


def test_two_requests_that_both_grow_take_turns(start):
    both_hold, order = threading.Barrier(2), []

    def grow():
        reserve(4 * GB, "A table")
        both_hold.wait()
        reserve(9 * GB, "Its fit")
        order.append("begin")
        threading.Event().wait(0.15)
        order.append("end")

    for request in [start(grow), start(grow)]:
        request.result(10)
    assert order == ["begin", "end"] * 2


def test_a_request_whose_client_left_stops_waiting(budget, start):
    def abandoned():
        stop_signal.set(gone := threading.Event())
        gone.set()
        reserve(5 * GB, "A table")

    with budget.lease():
        reserve(6 * GB, "A table")
        assert isinstance(start(abandoned).exception(10), Cancelled)
    assert not budget.waiting


def test_a_holder_goes_on_while_every_block_thread_waits_for_its_memory(budget, start):
    with Workers(2) as workers:
        with budget.lease():
            reserve(6 * GB, "A table")
            other = start(lambda: list(workers.in_order([lambda: reserve(5 * GB, "A block")] * 4)))
            wait_until(lambda: len(budget.waiting) == 2)
            assert list(workers.in_order([int] * 5)) == [0] * 5
        assert len(other.result(10)) == 4


def test_requests_and_jobs_are_held_to_the_budget(shared_server, job_root, job_folder):
    client = shared_server(PCA_MEMORY_BYTES=4_000_000, PCA_JOB_ROOTS=job_root).client
    table = "".join(",".join(str(row * column % 97) for column in range(1, 501)) + "\n" for row in range(1, 601))
    problem(client.try_fit(table, header=False), 413, "max_memory")
    (job_folder / "table.csv").write_text(table)
    job = answer(client.post("/v1/jobs/fit", json={"source": str(job_folder), "header": False}), 202)
    error = wait_until(lambda: answer(client.get(f"/v1/jobs/{job['id']}"))["error"])
    assert error["code"] == "max_memory"
    assert client.fit(WINE)["n_samples"] == 178
