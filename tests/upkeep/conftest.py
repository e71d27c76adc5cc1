import numpy as np
import pytest


@pytest.fixture
def doubled(store, cat):
    """Defines `doubled`, and gives a function that pulls it from a store and checks its values."""
    store.calculator(lambda mag: mag * 2, provides="doubled")

    def pull(where=None, of=store):
        target = of["survey"].pull(["mag", "doubled"], where=where, save=False)  # so that no selection is stored
        report, table = target.process(), target.to_table()
        np.testing.assert_array_equal(table["doubled"], table["mag"] * 2)
        return report.computed.get("doubled", 0)

    return pull


@pytest.fixture
def sql(store):
    return lambda statement: store._storage.database.write(lambda link: link.command(statement))


@pytest.fixture
def cached(store):
    return lambda: sorted(store.folder.glob("fragments/*/*"))
