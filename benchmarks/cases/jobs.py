"""A fit job over Parquet files on Dask: one worker beside two, and beside dask-ml."""

import contextlib
from functools import partial

import orjson

from benchmarks import servers
from benchmarks.data import COMPONENTS, table_file
from benchmarks.environments import OUR_BIN, bin_of
from benchmarks.measuring import check_alike, timed
from benchmarks.processes import OUR_CAP_MB, PEER_CAP_MB, free_port, memory_mb, output_of, running
from benchmarks.report import FLAT, Row, faster

ONE_THREAD = {"OMP_NUM_THREADS": 1, "OPENBLAS_NUM_THREADS": 1}  # the first holds for pyarrow too
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def job(plan):
    """A fit over 100 Parquet files (8 GB). Each Dask worker has one thread, and shares its core with the scheduler
    and the service."""
    size = plan.sized(200_000)
    folder = _folder_of(100, size)
    every, tenth = (f"{folder}/part-*.parquet", 100 * size), (f"{folder}/part-0*.parquet", 10 * size)
    with _service(folder, workers=1) as (one, _), _service(folder, workers=2) as (two, workers):
        check_alike({"one worker": _fit(one, *tenth), "two workers": _fit(two, *tenth)})
        peak_of_tenth = _peak_mb(workers)
        sides = {"one": timed(partial(_fit, one, *every)), "two": timed(partial(_fit, two, *every))}
        took, work = plan.race(sides, rounds=2, warm_up=False), f"Fit {100 * size:,} × 50"
        yield Row(f"{work}, two workers", took["two"], "ours, one worker", took["one"], "s", faster(1.6))
        yield Row(f"{work}, a worker's peak", _peak_mb(workers), "ours, a tenth", peak_of_tenth, "MB", FLAT)


def dask_ml(plan):
    """10 files, with a cluster of the same shape for each side."""
    size = plan.sized(50_000)
    folder = _folder_of(10, size)
    source = f"{folder}/part-0*.parquet"
    with (
        _service(folder, workers=2) as (server, ours),
        _cluster(bin_of("dask-ml"), 2, PEER_CAP_MB) as (address, theirs),
    ):
        sides = {"ours": timed(partial(_fit, server, source, 10 * size)), "peer": partial(_dask_ml, address, source)}
        took, work = plan.race(sides, rounds=2), f"Fit {10 * size:,} × 50"
        yield Row(f"{work}, two workers", took["ours"], "dask-ml", took["peer"], "s")
        yield Row(f"{work}, a worker's peak", _peak_mb(ours), "dask-ml", _peak_mb(theirs), "MB")


def _folder_of(files, size):
    paths = [table_file(size, 50, "parquet", seed) for seed in range(files)]
    return paths[0].parent


def _fit(server, source, count):
    job = server.run_job("fit", source=source, n_components=COMPONENTS)
    model = server.request(f"/v1/models/{job['model_id']}").json()
    if model["n_samples"] != count:
        raise RuntimeError(f"The job read {model['n_samples']:,} rows of {count:,}.")
    return model["explained_variance"]


def _dask_ml(address, source):
    return orjson.loads(output_of(bin_of("dask-ml") / "python", "dask_pca.py", address, source, COMPONENTS))


def _peak_mb(processes):
    return max(memory_mb(process.pid) for process in processes)


@contextlib.contextmanager
def _service(folder, workers):
    with (
        _cluster(OUR_BIN, workers, OUR_CAP_MB) as (address, processes),
        servers.ours(PCA_DASK_SCHEDULER=address, PCA_JOB_ROOTS=folder) as server,
    ):
        yield server, processes


@contextlib.contextmanager
def _cluster(programs, count, cap_mb):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    worker = programs / "dask", "worker", address, *LOOPBACK, "--nthreads", 1, "--no-nanny"
    with running(programs / "dask", "scheduler", "--port", port, *LOOPBACK), contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(running(*worker, "--memory-limit", f"{cap_mb}MB", cap_mb=cap_mb, **ONE_THREAD))
            for _ in range(count)
        ]
        script = f"import distributed; distributed.Client({address!r}, timeout=60).wait_for_workers({count}, 60)"
        output_of(programs / "python", "-c", script)
        yield address, workers
