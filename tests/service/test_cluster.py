"""Replicas over one bucket, and jobs on Dask."""

import io
import os
import signal
from functools import partial
from operator import getitem

import cloudpickle
import numpy as np
import polars as pl
import pytest

from app.errors import ServiceError
from app.model.identity import new_id
from app.service.jobs.cluster import open_cluster
from app.service.jobs.locations import Location
from app.service.jobs.output import Output
from app.store.s3 import S3Blobs
from app.tables.source import Spool
from app.tables.writers import Answer
from tests.cluster import dask_cluster, dask_worker
from tests.jobs_support import FRAME, ROWS, files_of, outcome, run, start, watch
from tests.support import WINE, Server, answer, assert_close, free_port, oracle, problem, wait_until


@pytest.fixture
def settings(bucket, object_store):
    return object_store.environment | {"PCA_STORE_URL": f"{bucket}/store", "PCA_JOB_ROOTS": f"{bucket}/rows"}


@pytest.fixture
def lake(bucket):
    blobs = S3Blobs(f"{bucket}/rows", instance_role=False)
    for name, content in (*files_of("csv"), *files_of("parquet")):
        blobs.put(f"in/{name}", content)
    return blobs


def test_a_model_fitted_on_one_replica_is_served_by_the_other(tmp_path, settings):
    with Server(tmp_path / "one", **settings) as one, Server(tmp_path / "other", **settings) as other:
        model = one.client.fit(WINE)
        assert other.client.scores(model, WINE) == one.client.scores(model, WINE)
        answer(other.client.put("/v1/aliases/live", json={"model_id": model["id"]}))
        assert one.client.scores({"id": "live"}, WINE) == one.client.scores(model, WINE)
        problem(one.client.delete(f"/v1/models/{model['id']}"), 409)
        grown = answer(other.client.apply(model, "append", WINE), 201)
        assert [item["id"] for item in answer(one.client.get("/v1/models"))["items"]] == [grown["id"], model["id"]]
        assert one.client.delete("/v1/aliases/live").is_success
        assert one.client.delete(f"/v1/models/{model['id']}").is_success
        wait_until(lambda: other.client.apply(model, "transform", WINE).status_code == 404, 5)
    assert list(tmp_path.iterdir()) == []


def test_while_the_store_is_away_answers_are_503_and_readiness_fails(tmp_path, settings, object_store):
    with Server(tmp_path, **settings) as server:
        model = server.client.fit(WINE)
        object_store.process.send_signal(signal.SIGSTOP)
        os.waitpid(object_store.process.pid, os.WUNTRACED)  # until all its threads have stopped
        try:
            problem(server.client.get("/health/ready"), 503, "store_away")
            assert server.client.apply(model, "transform", WINE).headers["retry-after"]
            assert server.client.get("/health/live").is_success
        finally:
            object_store.process.send_signal(signal.SIGCONT)
        wait_until(lambda: server.client.get("/health/ready").is_success)
        assert len(server.client.scores(model, WINE)) == 178
    with Server(tmp_path, **settings | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}) as server:
        problem(server.client.try_fit(WINE), 503, "store_away")
        problem(server.client.get("/v1/models"), 503, "store_away")


def test_jobs_in_a_bucket_stay_under_their_prefix(tmp_path, settings, bucket, lake):
    with Server(tmp_path, **settings) as server:
        for source in f"{bucket}/rows-private/a.csv", f"{bucket}/rows/../store/*", f"{bucket}/r*/in/*", "s3://*/a":
            problem(server.client.post("/v1/jobs/fit", json={"source": source}), 403, "outside_roots")
        model_id = run(server.client, "fit", source=f"{bucket}/rows/in/part-1.csv")["model_id"]
        request = {"model": model_id, "source": f"{bucket}/rows/in", "destination": f"{bucket}/rows/in"}
        problem(server.client.post("/v1/jobs/transform", json=request), 409, "destination_not_empty")


@pytest.mark.parametrize("way", ["on disk", "at a root", "whole", "in parts"])
def test_parts_appear_together_and_a_discarded_output_leaves_nothing(tmp_path, bucket, monkeypatch, way):
    monkeypatch.setattr("app.service.jobs.output._WHOLE_BYTES", 0 if way == "in parts" else 1000)
    url = bucket if way in ("whole", "in parts") else f"{tmp_path.resolve()}/out"
    folder = Location(url, instance_role=False, is_root=way == "at a root")
    output = Output(folder, new_id("j"))

    def names():
        return (
            [key for key, _ in folder.objects()]
            if folder.is_in_s3
            else sorted(path.name for path in tmp_path.glob("*/**/*"))
        )

    with output.publishing():
        for _ in range(2):  # as a cluster may
            output.stage(0, Answer(Spool(b"rows"), [b"the ", range(4)]))
        assert not any(name.endswith(".parquet") for name in names())
    part = f"part-00000000-{output.job_id}.parquet"
    assert names() == ["_SUCCESS", part]
    with Location(f"{folder.url}/{part}", instance_role=False).measured().open() as written:
        assert written.read(0, 100) == b"the rows"
    output.discard()
    assert names() == []


def test_a_key_that_looks_like_a_glob_is_taken_as_it_stands(tmp_path, settings, bucket, lake):
    lake.put("run[1].csv", WINE)
    lake.put("run1.csv", b"a,b\n1,2\n2,1\n3,5\n")
    with Server(tmp_path, **settings) as server:
        model_id = run(server.client, "fit", source=f"{bucket}/rows/run[1].csv")["model_id"]
        assert answer(server.client.get(f"/v1/models/{model_id}"))["n_samples"] == 178


def test_a_cluster_equals_a_single_fit_even_when_a_worker_is_killed(tmp_path, settings, bucket, lake, object_store):
    expected, scores = oracle(ROWS)
    lacking = with_app(tmp_path / "scheduler", LACKING)  # which needs only Dask
    with (
        dask_cluster(tmp_path, object_store.environment, scheduler_environment=lacking) as (address, workers),
        Server(tmp_path, **settings, PCA_DASK_SCHEDULER=address, PCA_JOB_PART_BYTES=3000) as one,
        Server(tmp_path, **settings) as other,
    ):
        model_id = run(one.client, "fit", source=f"{bucket}/rows/**/*.parquet", n_components=6)["model_id"]
        assert_close(
            other.client.part({"id": model_id}, "variance")["explained_variance"], expected.explained_variance_
        )

        run(
            one.client,
            "transform",
            model=model_id,
            source=f"{bucket}/rows/in/*.parquet",
            destination=f"{bucket}/rows/out",
        )
        result = pl.concat(pl.read_parquet(io.BytesIO(lake.get(key))) for key in list(lake.keys("out"))[1:])
        assert result["note"].equals(FRAME["note"])
        assert_close(result.drop("note").to_numpy(), scores)

        options = {"target_column": "f", "most_variable": 4, "preprocess": "log1p", "outliers": "drop"}
        job = run(one.client, "fit", source=f"{bucket}/rows/in/part-0.parquet", **options)
        fitted = {"id": job["model_id"]}, other.client.fit(FRAME.head(2000).write_csv(), **options)
        assert_close(*(other.client.part(model, "regression")["cv_rmse"] for model in fitted), 1e-6)

        lake.put("bad/rows.csv", b"a,b\n1,2\n2,oops\n3,5\n")
        failed = outcome(other.client, start(one.client, "fit", source=f"{bucket}/rows/bad"))
        assert failed["error"]["detail"].startswith(f"{bucket}/rows/bad/rows.csv: Row 2 (line 3)")

        wait_until(lambda: any("Compute Failed" in worker.output for worker in workers))
        assert not any(text in worker.output for worker in workers for text in ("oops", "'b'", "bad/rows.csv"))

        job = start(one.client, "fit", source=f"{bucket}/rows/in/*.csv")
        assert watch(other.client, job, lambda now: now["progress"] > 0.1)["status"] == "running"
        workers[0].kill()
        job = outcome(other.client, job)
        assert job["status"] == "succeeded", job
        assert_close(
            other.client.part({"id": job["model_id"]}, "variance")["explained_variance"], expected.explained_variance_
        )


def test_a_job_fails_plainly_when_the_scheduler_is_away(tmp_path):
    (tmp_path / "lake").mkdir()
    (tmp_path / "lake" / "wine.csv").write_bytes(WINE)
    settings = {"PCA_JOB_ROOTS": tmp_path / "lake", "PCA_DASK_SCHEDULER": f"tcp://127.0.0.1:{free_port()}"}
    with Server(tmp_path / "models", **settings) as server:
        job = outcome(server.client, start(server.client, "fit", source=str(tmp_path / "lake")))
        assert job["error"]["code"] == "cluster_away"


def with_app(folder, source):
    """The environment of a process in which `import app` runs this source."""
    (folder / "app").mkdir(parents=True)
    (folder / "app" / "__init__.py").write_text(source)
    return {"PYTHONPATH": folder}


LACKING = "raise ModuleNotFoundError(name='app')"


def test_a_worker_without_the_package_or_with_another_version_is_told_apart(tmp_path):
    faults = {LACKING: "does not have the package pca-service", "__version__ = '0.9'": "has version 0.9"}
    with dask_cluster(tmp_path, {}, workers=0) as (address, _):
        for number, (source, fault) in enumerate(faults.items()):
            with (
                open_cluster(address) as reduce,
                dask_worker(address, tmp_path, with_app(tmp_path / str(number), source)),
                pytest.raises(ServiceError, match=fault),
            ):
                reduce(abs, [Location("/a", False)] * 2, sum, lambda: None)


def test_a_large_operand_reaches_a_worker_once_and_a_crash_logs_no_data(tmp_path):
    operand = np.arange(500_000.0)

    def bytes_sent_with_tasks(dask_scheduler):
        return sum(len(cloudpickle.dumps(task.run_spec)) for task in dask_scheduler.tasks.values())

    with dask_cluster(tmp_path, {}, workers=1) as (address, [worker]), open_cluster(address) as reduce:
        sent = []

        def measure():
            if not sent:
                sent.append(reduce.args[0].run_on_scheduler(bytes_sent_with_tasks))

        assert reduce(partial(getitem, operand), range(40), sum, measure) == sum(range(40))
        assert operand.nbytes < wait_until(lambda: sent)[0] < 2 * operand.nbytes
        with pytest.raises(ServiceError, match="no fault of the request"):
            reduce(str, ["secret"] * 2, lambda cells: float(next(cells)), lambda: None)
        wait_until(lambda: "Compute Failed" in worker.output)
        assert "ValueError" in worker.output
        assert "secret" not in worker.output
