import contextlib
import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from app.pipeline.opening import FitTableOptions, open_for_fit
from app.pipeline.threads import Workers
from app.tables.source import Arriving, Scratch
from app.tables.upload import recognise
from tests.tables.support import LIMITS

ROWS = np.tile(np.random.default_rng(0).normal(size=(500, 50)), (60, 1))
WRITERS = {
    "csv": lambda file: file.write("".join(f"{str(row)[1:-1]}\n" for row in ROWS[:500].tolist()).encode() * 60),
    "jsonl": lambda file: file.write("".join(f"{row}\n" for row in ROWS[:500].tolist()).encode() * 60),
    "npy": lambda file: np.save(file, ROWS),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_the_first_rows_are_read_before_the_last_have_arrived(kind):
    WRITERS[kind](sender := io.BytesIO())
    size = sender.tell()
    sender.seek(0)

    def receive_more():
        spool.write(sender.read(1_000_003))
        return False

    with contextlib.closing(Scratch()) as scratch:
        spool = scratch.spool()
        spool.move_to_disk()
        upload = recognise(Arriving(spool, size, receive_more), scratch, LIMITS)
        scan, _ = open_for_fit(upload.open, FitTableOptions(), LIMITS)
        arrived, blocks = zip(*scan.map(lambda block: (spool.size, block.values), workers=None), strict=True)
    assert arrived[0] < size / 2
    np.testing.assert_array_equal(np.concatenate(blocks), ROWS)


def test_parquet_is_decoded_from_a_map_of_the_upload():
    table = pa.table(dict(zip(map(str, range(50)), ROWS.T, strict=True)))
    pq.write_table(table, sender := io.BytesIO(), use_dictionary=False)
    copied = []

    class Watched(Arriving):
        def read(self, offset, length):
            copied.append(length)
            return super().read(offset, length)

    with contextlib.closing(Scratch()) as scratch:
        spool = scratch.spool(sender.getvalue())
        spool.move_to_disk()
        upload = recognise(Watched(spool, spool.size, lambda: False), scratch, LIMITS)
        scan, _ = open_for_fit(upload.open, FitTableOptions(), LIMITS)
        copied.clear()
        with Workers(3) as workers:
            blocks = list(scan.map(lambda block: block.values, workers))
    assert not copied
    np.testing.assert_array_equal(np.concatenate(blocks), ROWS)
