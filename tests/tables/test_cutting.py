import random

import numpy as np

from app.tables.readers.text.lines import _closed_fields, _quotes_pair_up


def test_the_quick_look_at_quotes_never_passes_one_that_is_open():
    pick, passed = random.Random(0), 0
    for _ in range(20_000):
        data = "".join(pick.choices('"""",,\n\r a', k=pick.randint(1, 10))).encode()
        if b'"' in data and _quotes_pair_up(np.frombuffer(data, np.uint8), ","):
            passed += 1
            assert _closed_fields(",").fullmatch(data), data
    assert passed > 1000
