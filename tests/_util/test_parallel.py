import threading

import pytest

from headwater._util.parallel import read_ahead


def test_items_come_in_order_and_a_failure_after_those_before_it():
    def items():
        yield from [0, 1, 2]
        raise ValueError("damaged")

    found = []
    with pytest.raises(ValueError, match="damaged"):
        found.extend(read_ahead(items()))
    assert found == [0, 1, 2]


def test_it_reads_one_item_ahead_and_leaves_no_thread():
    before, items = threading.active_count(), iter(range(10))
    ahead = read_ahead(items)
    assert next(ahead) == 0
    ahead.close()
    assert (next(items), threading.active_count()) == (2, before)
