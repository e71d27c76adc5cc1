import base64
import io
import sys
import time

import matplotlib.image
import pytest
from counting import note
from jupyter_client import KernelManager


def test_a_target_shows_its_attributes_lineage_and_stored_share_without_processing(store, cat, survey, counter):
    log = counter.log
    store.calculator(lambda mag: note(log, len(mag)) or mag, provides="copied", unit="mag", description="<script>")
    computed = cat.pull(["copied"], where="dec > 30").process().rows
    counter.take()
    html = cat.pull(["ra", "copied"], where="copied < 18")._repr_html_()
    assert counter.take() == 0
    assert f"{computed:,} of 20,000 rows ({computed // 200}%)" in html
    assert "filter copied &lt; 18" in html
    assert "&lt;script&gt;" in html
    assert "<script>" not in html


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_view_refines_in_place_in_a_real_kernel(store, cat, tmp_path, monkeypatch):
    store.calculator(lambda mag: time.sleep(2e-4 * len(mag)) or mag, provides="slow")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager = KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel()
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(60)
        cell = f"import targets\ntargets.open({str(store.folder)!r})['survey'].histogram('slow')"
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok"
    first, *updates = (each for each in messages if "data" in each["content"])
    assert first["msg_type"] == "display_data"
    assert {each["msg_type"] for each in updates} == {"update_display_data"}
    assert {each["content"]["transient"]["display_id"] for each in updates} == {
        first["content"]["transient"]["display_id"]
    }
    assert "% done" in first["content"]["data"]["text/plain"]
    last = updates[-1]["content"]["data"]
    assert last["text/plain"].endswith("\n20,000 sources")
    assert matplotlib.image.imread(io.BytesIO(base64.b64decode(last["image/png"]))).shape[1] > 900
