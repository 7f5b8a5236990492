"""Jobs on the service's own threads, over files on disk."""

import gzip
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.dataset
import pytest

from app.errors import Conflict, Damaged, Forbidden, InvalidInput
from app.model.identity import new_id, now
from app.service.context import open_service
from app.service.jobs import work
from app.service.jobs.locations import Roots
from app.service.jobs.output import Output
from app.settings import Settings
from app.store.blobs import LocalBlobs, RecordIndex
from app.store.jobs import Job, Jobs
from tests.jobs_support import FRAME, ROWS, files_of, outcome, run, start, watch
from tests.support import BIN, Process, Server, answer, assert_close, oracle, problem, wait_until, warning_codes

SMALL = "a,b\n1,2\n2,1\n3,5\n"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("lake").resolve()


@pytest.fixture(scope="module")
def client(root, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("models"), PCA_JOB_ROOTS=root, PCA_JOB_PART_BYTES=30_000) as server:
        yield server.client


@pytest.fixture
def lake(root, tmp_path):
    folder = root / tmp_path.name
    folder.mkdir()
    for name, content in (*files_of("csv"), *files_of("parquet")):
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def slow(lake, tmp_path):
    """The settings and the request for a job of some thousands of parts."""
    return {"PCA_JOB_ROOTS": lake, "PCA_JOB_PART_BYTES": 1, "PCA_JOB_TIMEOUT_SECONDS": 3}, {"source": f"{lake}/*.csv"}


def found(lake, source):
    """The files that a source stands for."""
    files = Roots(Settings(job_roots=str(lake))).sources(f"{lake}/{source}")
    return [file.url.removeprefix(f"{lake}/") for file in files]


def new_job(**fields):
    return Job(id=new_id("j"), kind="transform", created_at=now(), source="/rows", **fields)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_job_in_many_parts_equals_one_fit_and_keeps_the_order_of_the_rows(client, lake, kind):
    expected, scores = oracle(ROWS, n_components=3)
    job = run(client, "fit", source=f"{lake}/*.{kind}", n_components=3)
    model = answer(client.get(f"/v1/models/{job['model_id']}"))
    assert (model["n_samples"], model["label_columns"]) == (6000, ["note"])
    assert_close(model["explained_variance"], expected.explained_variance_)

    run(client, "transform", model=model["id"], source=f"{lake}/*.{kind}", destination=f"{lake}/out/scores")
    success, *written = sorted((lake / "out" / "scores").iterdir())
    assert success.name == "_SUCCESS"
    assert len(written) > 6
    result = pl.read_parquet(written)
    assert result["note"].equals(FRAME["note"])
    assert_close(result.drop("note").to_numpy(), scores)


def test_a_folder_stands_for_its_files_and_empty_ones_are_passed_over(client, lake):
    folder = lake / "spark"
    (folder / "day=1").mkdir(parents=True)
    (folder / "_SUCCESS").write_text("done")
    (folder / "a.csv").write_text("a,b\n")
    FRAME.clear().write_parquet(folder / "b.parquet")
    (folder / "day=1" / "c.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n2,1\n3,5\n"))
    (folder / "e.csv").write_text("b;a\n1,5;7\n")
    model = answer(client.get(f"/v1/models/{run(client, 'fit', source=str(folder))['model_id']}"))
    assert (model["columns"], model["n_samples"]) == (["a", "b"], 4)


def test_a_file_with_only_a_header_is_no_fault_even_if_it_is_gzipped(client, lake):
    (lake / "1.txt").write_text(SMALL)
    (lake / "2.txt.gz").write_bytes(gzip.compress(b"a,b\n"))
    model_id = run(client, "fit", source=f"{lake}/*.txt*")["model_id"]
    run(client, "transform", model=model_id, source=f"{lake}/*.txt*", destination=f"{lake}/out")
    assert pl.read_parquet(lake / "out").height == 3
    assert outcome(client, start(client, "fit", source=f"{lake}/2.txt.gz"))["error"]["code"] == "no_rows"


def test_a_fit_never_passes_over_numbers_that_only_a_later_file_has(client, lake):
    (lake / "1.txt").write_text("a,b,c,code\n1,2,,x\n2,1,,y\n3,5,,z\n")
    (lake / "2.txt").write_text("a,b,c,d,code,id,note\n1,2,3,4,7,1,x\n2,1,5,6,8,2,y\n")
    error = outcome(client, start(client, "fit", source=f"{lake}/*.txt"))["error"]
    assert error["detail"].startswith(f"{lake}/2.txt: It has numbers in 'c', 'd', but {lake}/1.txt")
    assert (error["columns"], error["remedies"][0]["query"]) == (["c", "d"], "feature_columns=a&feature_columns=b")
    run(client, "fit", source=f"{lake}/*.txt", feature_columns=["a", "b"])
    (lake / "2.txt").write_text("a,b,c\n" + "1,2,\n" * 50_000 + "1,2,3\n" + "1,2,\n" * 10)
    assert outcome(client, start(client, "fit", source=f"{lake}/*.txt"))["status"] == "failed"


def test_a_column_that_a_later_file_lacks_is_traced_to_the_first_file(client, lake):
    (lake / "1.txt").write_text(SMALL)
    (lake / "2.txt").write_text("a,c\n1,2\n")
    error = outcome(client, start(client, "fit", source=f"{lake}/*.txt"))["error"]
    assert error["detail"].startswith(f"{lake}/2.txt: The table lacks 'b', which {lake}/1.txt has.")


def test_a_name_that_exists_is_not_read_as_a_glob(lake):
    for name in "run1.csv", "run[1].csv", "day1/a.csv", "day[1]/a.csv":
        (lake / name).parent.mkdir(exist_ok=True)
        (lake / name).write_text(SMALL)
    assert found(lake, "run[1].csv") == ["run[1].csv"]
    assert found(lake, "day[1]") == found(lake, "day[1]/*.csv") == ["day[1]/a.csv"]
    assert found(lake, "run[12].csv") == ["run1.csv"]


def test_a_file_counts_once_however_many_ways_lead_to_it(lake):
    deep = lake.joinpath(*"d" * 30)
    deep.mkdir(parents=True)
    (deep / "1.txt").write_text(SMALL)
    (deep / "latest.txt").symlink_to("1.txt")
    for name in "here", "again":
        (deep / name).symlink_to(".")
    for source in "d", "**/" * 40 + "*.txt", "**/*/" * 15 + "*.txt", "*/" * 70 + "*.txt":
        assert found(lake, source) == ["d/" * 30 + "1.txt"]


def test_a_folder_that_cannot_be_read_is_refused(lake, monkeypatch):
    def iterdir(folder, real=Path.iterdir):  # a file's mode would not stop a test that runs as root
        if folder.name == "shut":
            raise PermissionError(13, "Permission denied", str(folder))
        return real(folder)

    (lake / "shut").mkdir()
    monkeypatch.setattr(Path, "iterdir", iterdir)
    roots = Roots(Settings(job_roots=str(lake)))
    for use, path in (roots.sources, lake), (lambda url: Output(roots.locate(url), "j").check_empty(), lake / "shut"):
        with pytest.raises(InvalidInput, match=f"no permission for {lake}/shut"):
            use(str(path))
    assert len(found(lake, "*.csv")) == 3


def test_gaps_and_tiny_eigenvalues_get_their_further_passes(client, lake):
    random = np.random.default_rng(2)
    rows = random.normal(size=(4000, 5)) * np.logspace(0, -7, 5) @ np.linalg.qr(random.normal(size=(5, 5)))[0]
    holed = np.vstack([rows, np.full((1, 5), np.nan)])
    pl.DataFrame(holed, nan_to_null=True).write_parquet(lake / "hard.pq", row_group_size=500)
    job = run(client, "fit", source=f"{lake}/hard.pq", scaling="none", n_components=5, missing="mean")
    assert warning_codes(job) == ["values_filled"]
    expected = oracle(np.vstack([rows, rows.mean(axis=0)]), "none")[0].explained_variance_
    np.testing.assert_allclose(client.part({"id": job["model_id"]}, "variance")["explained_variance"], expected, 1e-7)


@pytest.mark.parametrize(("kind", "place"), [("csv", {"line": 3002}), ("parquet", {"row": 1501})])
def test_a_bad_row_names_its_file_and_its_place(client, lake, kind, place):
    bad = FRAME.head(2000).with_columns(c=pl.when(pl.int_range(2000) != 1500).then("c"))
    getattr(bad, f"write_{kind}")(lake / f"part-9.{kind}", **({"row_group_size": 300} if kind == "parquet" else {}))
    job = outcome(client, start(client, "fit", source=f"{lake}/*.{kind}"))
    assert (job["status"], job["error"]["code"], job["error"]["status"]) == ("failed", "missing_value", 422)
    assert job["error"]["detail"].startswith(f"{lake}/part-9.{kind}: ")
    assert job["error"]["errors"][0].items() >= (place | {"column": "c", "file": f"{lake}/part-9.{kind}"}).items()


def test_a_failed_transform_leaves_nothing_and_its_record_can_be_deleted(client, lake):
    request = {"model": run(client, "fit", source=f"{lake}/*.csv")["model_id"], "source": f"{lake}/*.csv"}
    (lake / "part-9.csv").write_text("a,b,c,d,e,f,note\n" + "1,2,3,4,5,6,x\n" * 9000 + "1,2,3,4,5,oops,x\n")
    job = outcome(client, start(client, "transform", **request, destination=f"{lake}/out"))
    assert (job["error"]["columns"], list((lake / "out").iterdir())) == (["f"], [])
    assert client.delete(f"/v1/jobs/{job['id']}").status_code == 204
    for method in "GET", "DELETE":
        problem(client.request(method, f"/v1/jobs/{job['id']}"), 404, "job_not_found")
    assert job["id"] not in client.get("/v1/jobs").text


def test_only_an_ended_job_can_be_deleted_and_a_late_heartbeat_does_not_bring_it_back(tmp_path):
    jobs, job = Jobs(LocalBlobs(tmp_path), 60), new_job()
    jobs.add(job)
    with pytest.raises(Conflict, match="has not ended"):
        jobs.delete(job.id)
    jobs.end(job.model_copy(update={"status": "cancelled"}))
    jobs.delete(job.id)
    jobs.beat(job)
    assert jobs.end(job.model_copy(update={"status": "succeeded"})).status == "cancelled"
    assert list(jobs.newest_first(None)) == []


def test_a_killed_transform_leaves_no_data_and_can_be_run_again(client, lake, tmp_path, slow):
    settings, request = slow
    request["destination"] = f"{lake}/out"
    with Server(tmp_path, **settings) as server:
        start(server.client, "transform", model=server.client.fit(FRAME.write_csv())["id"], **request)
        wait_until(lambda: any((lake / "out").rglob("*.staged")))
    assert not list((lake / "out").rglob("*.parquet"))
    assert pyarrow.dataset.dataset(lake / "out").files == []
    run(client, "transform", model=client.fit(FRAME.write_csv())["id"], **request)
    assert pyarrow.dataset.dataset(lake / "out").count_rows() == len(FRAME)
    assert not (lake / "out" / "_temporary").exists()


KILLED_WHILE_PUBLISHING = """
import os, sys
from app.service.jobs.locations import Location
from app.service.jobs.output import Output
from app.store.blobs import LocalBlobs
from app.tables.source import Spool
from app.tables.writers import Answer

LocalBlobs.move = lambda *_: os._exit(9)
output = Output(Location(sys.argv[1], instance_role=False), "j_" + "0" * 24)
with output.publishing():
    output.stage(0, Answer(Spool(), [b"rows"]))
"""


def test_a_kill_while_publishing_shows_nothing_and_the_next_job_there_clears_up(client, lake):
    for name in "out", "other":
        assert subprocess.run([sys.executable, "-c", KILLED_WHILE_PUBLISHING, lake / name], check=False).returncode == 9
        assert not (lake / name).exists()
    model_id = client.fit(FRAME.write_csv())["id"]
    for name, left in ("out", 1), ("other", 0):
        run(client, "transform", model=model_id, source=f"{lake}/*.csv", destination=f"{lake}/{name}")
        assert len(list(lake.glob(".*"))) == left


@pytest.mark.parametrize(("source", "kind"), [("*.pq", pl.Int32), ("*", pl.String)])
def test_labels_keep_their_type_only_if_every_file_has_it(client, lake, source, kind):
    (lake / "in").mkdir()
    frame = pl.read_csv(SMALL.encode()).with_columns(site=pl.Series([7, 8, 9], dtype=pl.Int32))
    for name in "1.pq", "3.pq":
        frame.write_parquet(lake / "in" / name)
    frame.write_csv(lake / "in" / "2.csv")
    model_id = client.fit(frame.write_csv(), label_columns="site")["id"]
    run(client, "transform", model=model_id, source=f"{lake}/in/{source}", destination=f"{lake}/out")
    sites = pl.read_parquet(lake / "out" / "*.parquet")["site"]
    assert sites.equals(pl.concat([frame["site"]] * len(list(lake.glob(f"in/{source}")))).cast(kind), check_dtypes=True)


def test_a_long_table_is_pivoted_across_its_files(client, lake):
    wide = FRAME.head(50).drop("note").with_columns(sample=pl.format("s{}", pl.int_range(100, 150)))
    wide.unpivot([*"abc"], index="sample").write_csv(lake / "long-1.csv")
    wide.unpivot([*"def"], index="sample").write_csv(lake / "long-2.csv")
    request = {
        "source": f"{lake}/long-*",
        "pivot_index": "sample",
        "pivot_columns": "variable",
        "pivot_values": "value",
    }
    model_id = run(client, "fit", **request, n_components=2)["model_id"]
    run(client, "transform", **request, model=model_id, destination=f"{lake}/out")
    result = pl.read_parquet(lake / "out" / "*.parquet")
    assert result["sample"].equals(wide["sample"])
    assert_close(result.drop("sample").to_numpy(), oracle(ROWS[:50], n_components=2)[1])
    (lake / "long-3.csv").write_text(SMALL)
    assert outcome(client, start(client, "fit", **request))["error"]["detail"].startswith(f"{lake}/long-3.csv: ")


def test_a_transform_never_overwrites(client, lake):
    request = {"model": run(client, "fit", source=f"{lake}/*.csv")["model_id"], "source": f"{lake}/*.csv"}
    for destination in lake, lake / "part-0.csv", lake / "part-0.csv" / "below":
        refused = client.post("/v1/jobs/transform", json=request | {"destination": str(destination)})
        problem(refused, 409, "destination_not_empty")
    job = start(client, "transform", **request, destination=f"{lake}/out")
    problem(client.post("/v1/jobs/transform", json=request | {"destination": f"{lake}/out/"}), 409)
    assert outcome(client, job)["status"] == "succeeded"


def test_a_destination_that_can_never_be_a_folder_is_refused_at_once(client, lake):
    request = {"model": run(client, "fit", source=f"{lake}/*.csv")["model_id"], "source": f"{lake}/*.csv"}
    (lake / "loop").symlink_to("loop")
    os.mkfifo(lake / "pipe")
    for name in "loop", "loop/below", "pipe", "pipe/below":
        refused = client.post("/v1/jobs/transform", json=request | {"destination": f"{lake}/{name}"})
        assert problem(refused, 422, "invalid_path")["detail"].startswith(f"{lake}/{name[:4]} is a loop of links")


def test_a_file_that_changes_before_or_while_it_is_read_is_an_error_even_at_the_same_size(lake):
    path = lake / "rows.txt"
    path.write_text(SMALL)
    os.utime(path, (1e9, 1e9))
    [file] = Roots(Settings(job_roots=str(lake))).sources(str(path))
    with pytest.raises(Conflict, match="It changed"), file.open():
        path.write_text(SMALL.replace("5", "6"))
    with pytest.raises(Conflict, match="It changed"), file.open():
        pytest.fail("it was opened")
    path.unlink()
    with pytest.raises(Conflict, match="It was deleted"), file.open():
        pytest.fail("it was opened")


def test_files_have_the_partitions_of_their_folders_below_the_root(tmp_path):
    root = tmp_path.resolve() / "above=1"
    for name in "day=1/city=S%C3%A3o%2FPaulo/a=b.csv", "day=__HIVE_DEFAULT_PARTITION__/plain/a.csv":
        (root / name).parent.mkdir(parents=True)
        (root / name).write_text(SMALL)
    roots = Roots(Settings(job_roots=str(root)))
    expected = [{"day": "1", "city": "São/Paulo"}, {"day": None, "city": None}]
    assert [file.partitions for file in roots.sources(str(root))] == expected
    assert [file.partitions for file in roots.sources(f"{root}/day=1")] == expected[:1]


def test_a_destination_that_fills_while_its_job_waits_is_refused(lake, tmp_path):
    request = {"source": f"{lake}/part-0.csv"}
    with open_service(Settings(data_dir=tmp_path, job_roots=str(lake))) as service:
        jobs, go = service.runner.jobs, threading.Event()
        fit = work.start_fit(service, work.FitJobOptions(**request))
        request |= {"model": wait_until(lambda: jobs.get(fit.id).model_id), "destination": f"{lake}/out"}
        for _ in range(2):
            service.runner.start(new_job(), lambda _: go.wait(60))
        job = work.start_transform(service, work.TransformJobOptions(**request))
        (lake / "out").mkdir()
        (lake / "out" / "other.csv").write_text(SMALL)
        go.set()
        wait_until(lambda: jobs.get(job.id).has_ended)
        assert jobs.get(job.id).failure.code == "destination_not_empty"


def test_a_removed_or_damaged_record_stands_in_no_other_job_s_way(tmp_path):
    blobs = LocalBlobs(tmp_path)
    jobs, records = Jobs(blobs, 60), RecordIndex(blobs, "jobs", "j")
    removed, damaged, sound = (new_job(destination="/scores") for _ in range(3))
    jobs.add(removed)
    blobs.delete(records.key(removed.id))
    jobs.add(damaged)
    blobs.put(records.key(damaged.id), b"{")
    jobs.add(sound)
    assert [job.id for job in jobs.newest_first(None)] == [sound.id]
    with pytest.raises(Damaged, match=damaged.id):
        jobs.get(damaged.id)


def test_the_heartbeat_outlives_any_failure(tmp_path, monkeypatch):
    beats = []

    def fail(job):
        beats.append(job)
        raise ValueError

    with open_service(Settings(data_dir=tmp_path, job_timeout_seconds=0.1)) as service:
        service.runner.start(new_job(), lambda run: run.stop.wait(60))
        with monkeypatch.context() as patch:
            patch.setattr(service.runner.jobs, "beat", fail)
            assert wait_until(lambda: len(beats) > 1)


def test_nothing_leads_out_of_the_roots(client, root, lake):
    outside = root.with_name(root.name + "-private")
    outside.mkdir()
    (outside / "secret.csv").write_text("a,b\n1,2\n2,1\n3,5\n")
    (lake / "door").symlink_to(outside)
    (lake / "link.txt").symlink_to(outside / "secret.csv")
    sources = [outside / "secret.csv", f"{root}*/secret.csv", f"{root}/../{outside.name}/*", f"{lake}/*/../../../*/*"]
    sources += [lake / "door", lake / "door/*", lake / "*/secret.csv", lake / "*.txt", "part-0.csv", "s3://lake/a", ""]
    for source in sources:
        assert "PCA_JOB_ROOTS" in problem(client.post("/v1/jobs/fit", json={"source": str(source)}), 403)["detail"]
    for source in "*/secret.csv", "*/absent.csv", "*/*":  # no answer tells what is behind the door
        with pytest.raises(Forbidden, match=r"(door|…)' is not under"):
            found(lake, source)
    request = {"model": run(client, "fit", source=f"{lake}/*.csv")["model_id"], "source": f"{lake}/*.csv"}
    for destination in outside / "new", lake / "door" / "new":
        problem(client.post("/v1/jobs/transform", json=request | {"destination": str(destination)}), 403)
    assert [path.name for path in outside.iterdir()] == ["secret.csv"]


@pytest.mark.parametrize(
    ("roots", "source", "cause"),
    [
        ("", "/lake/a.csv", "Jobs are off"),
        ("/lake", "a.csv", "not an absolute path"),
        ("/lake", "/lake/../a.csv", "has '.' or '..'"),
        ("/lake", "/pond/a.csv", "is not under"),
    ],
)
def test_a_refused_path_is_told_why(roots, source, cause):
    with pytest.raises(Forbidden, match=f"{cause}.*PCA_JOB_ROOTS"):
        Roots(Settings(job_roots=roots)).sources(source)


def test_requests_that_cannot_work_are_refused_at_once(client, lake):
    for source, code in (
        (f"{lake}/*.xyz", "no_files"),
        (f"{lake}/a**b", "no_files"),
        (f"{lake}/{'x' * 300}", "invalid_path"),
    ):
        problem(client.post("/v1/jobs/fit", json={"source": source}), 422, code)
    problem(client.post("/v1/jobs/fit", json={}), 422, "missing_option")
    request = {"model": "nothing", "source": f"{lake}/*.csv", "destination": f"{lake}/out"}
    problem(client.post("/v1/jobs/transform", json=request), 404, "model_not_found")
    problem(client.get("/v1/jobs/nothing"), 404, "job_not_found")


def test_roots_may_not_overlap_the_store(tmp_path):
    command = BIN / "pca-service", "serve", "--port", 0, "--data-dir", tmp_path / "models"
    with Process(*command, environment={"PCA_JOB_ROOTS": tmp_path}) as refused:
        assert refused.process.wait(60) != 0
        assert "PCA_JOB_ROOTS" in refused.output


@pytest.mark.parametrize(
    ("store", "roots"), [("s3://b//models", "s3://b/models"), ("s3://b/models", "s3://b//models/")]
)
def test_spare_slashes_do_not_hide_an_overlap_with_the_store(store, roots):
    with pytest.raises(Forbidden, match="overlaps the store"):
        Roots(Settings(store_url=store, job_roots=roots))


def test_another_process_sees_progress_and_can_cancel(tmp_path, slow):
    settings, request = slow
    with Server(tmp_path, **settings) as one, Server(tmp_path) as other:
        job = start(one.client, "fit", **request)
        assert watch(other.client, job, lambda now: now["progress"] > 0)["status"] == "running"
        assert answer(other.client.post(f"/v1/jobs/{job['id']}/cancel"))["status"] == "cancelled"
        watch(one.client, job, lambda _: any(entry["event"] == "job" for entry in one.logs))
        assert [item["status"] for item in answer(one.client.get("/v1/jobs"))["items"]] == ["cancelled"]
        assert answer(one.client.get("/v1/models"))["items"] == []


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_whose_process_ends_is_marked_failed(tmp_path, slow, how):
    settings, request = slow
    with Server(tmp_path, **settings) as one, Server(tmp_path) as other:
        job = start(one.client, "fit", **request)
        watch(other.client, job, lambda now: now["status"] == "running")
        one.process.send_signal(how)
        one.process.wait(60)
        assert outcome(other.client, job)["error"]["code"] == "job_lost"
