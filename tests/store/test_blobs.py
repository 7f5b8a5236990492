"""The contract that every kind of store keeps."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.errors import Unavailable
from app.model.identity import new_id
from app.store import s3
from app.store.blobs import LocalBlobs, RecordIndex


@pytest.fixture(params=["local", "s3"])
def blobs(request, tmp_path):
    if request.param == "local":
        return LocalBlobs(tmp_path)
    return s3.S3Blobs(request.getfixturevalue("bucket"), instance_role=False)


def test_what_is_put_can_be_got_replaced_and_deleted(blobs):
    blobs.check()
    assert blobs.get("a/b") is None
    for content in b"first", bytes(range(256)) * 30_000:
        blobs.put("a/b", content)
        assert blobs.get("a/b") == content
        assert next(blobs.listing("a")).modified == pytest.approx(time.time(), abs=60)
    blobs.delete("a/b")
    blobs.delete("a/b")
    assert blobs.get("a/b") is None
    assert list(blobs.keys("a")) == []


def test_of_many_that_create_one_key_just_one_succeeds(blobs):
    def create(number):
        try:
            return bool(blobs.swap("a/b", b"%d" % number, None))
        except Unavailable:  # SeaweedFS keeps some of the losers waiting for longer than we wait
            return None

    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(create, range(8)))
    time.sleep(0.6 * (None in won))  # after a timeout, calls fail at once for half a second
    assert blobs.swap("a/b", b"late", None) is None
    assert won.count(True) == 1
    assert blobs.get("a/b") == b"%d" % won.index(True)


def test_keys_come_in_order_from_any_starting_point(blobs):
    keys = ["f/1/1/a", "f/1/1/b", "f/1/2/a", "f/2/0/a", "f/3/0/a", "f/3/0/b"]
    for key in [*reversed(keys), "f2/1", "e/1"]:
        blobs.put(key, b"x")
    assert list(blobs.keys("f")) == keys
    for after in [*keys, "f/1/1/aa", "f/1/5/a", "f/0/0/a"]:
        assert list(blobs.keys("f", after)) == [key for key in keys if key > after]


def test_an_index_lists_the_newest_first(blobs):
    index = RecordIndex(blobs, "records", "m")
    ids = [f"m_{stamp:014x}{'0' * 10}" for stamp in (1, 2**21, 2**30, 2**41)] + [new_id("m") for _ in range(3)]
    for identifier in ids:
        blobs.put(index.key(identifier), b"{}")
    assert list(index.ids(None)) == ids[::-1]
    assert list(index.ids(ids[3])) == ids[2::-1]


def test_of_many_that_swap_one_key_none_is_lost(blobs):
    def add_one(number):
        while not (read := blobs.snapshot("a/all")).replace((read.content or b"") + b"%d " % number):
            pass

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add_one, range(15)))
    assert sorted(map(int, blobs.get("a/all").split())) == list(range(15))


def test_a_deleted_key_is_out_of_lists_and_never_has_an_old_version_again(blobs):
    free = blobs.snapshot("records/b")
    assert free.replace(b"first")
    first = blobs.snapshot("records/b")
    assert first.replace(None)
    assert not free.replace(b"late")
    assert not first.replace(b"late")
    assert (blobs.snapshot("records/b").content, list(blobs.keys("records"))) == (None, [])
    blobs.remove_debris(before=time.time() + 60)
    assert list(blobs.listing("records")) == []
    assert not first.replace(b"late")


def test_a_missing_bucket_is_not_taken_for_an_empty_one(bucket):
    with pytest.raises(Unavailable, match="no such bucket"):
        s3.S3Blobs("s3://no-such-bucket", instance_role=False).check()


def test_without_keys_s3_is_refused_before_any_request(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    with pytest.raises(Unavailable, match="AWS_ACCESS_KEY_ID"):
        s3.S3Blobs("s3://lake", instance_role=False)
