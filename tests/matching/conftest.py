import pytest

from targets.storage import layout


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a few hundred rows show which blocks a request reads."""
    monkeypatch.setattr(layout, "BLOCK_ROWS", 16)
