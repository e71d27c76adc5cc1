"""Viewers' messages about a table that stays in its database, and changes there."""

import pyarrow as pa
import pytest
from sql_tables import execute, put

SELECT = "table.select.rowList"


@pytest.fixture
def url(store, tmp_path):
    ids = [6 * 10**18 + each for each in range(8)]
    put(url := f"sqlite:///{tmp_path}/t.sqlite", "t", pa.table({"id": ids, "mag": [10.0 + each for each in range(8)]}))
    store.attach(url, "far")
    return url


def test_rows_are_pulled_picked_and_marked_until_they_move(bridge, join, store, url):
    viewer = join(takes=["table.load.fits", SELECT])
    viewer.pull(["id", "mag"], "mag > 11.5", startsc="far")
    sent = viewer.next()
    viewer.pull(["mag"], "", startsc="far", order_by="mag DESC")
    other = viewer.next()
    assert sent.table()["mag"].tolist() == [12, 13, 14, 15, 16, 17]

    pick = {"table-id": sent.params["table-id"], "row-list": ["1", "4"]}
    assert store[viewer.ask(SELECT, pick)["id"]].to_table()["mag"].tolist() == [13, 16]
    assert viewer.next().params == {"table-id": other.params["table-id"], "row-list": ["1", "4"]}

    execute(url, "INSERT INTO t VALUES (7000000000000000000, 20)")  # last in one table, and first in the other
    assert store[viewer.ask(SELECT, pick | {"row-list": ["5"]})["id"]].to_table()["mag"].tolist() == [17]
    assert viewer.is_left_alone(0.2)
    execute(url, "DELETE FROM t WHERE mag = 12")
    assert "send it again" in viewer.refusal(SELECT, pick)
