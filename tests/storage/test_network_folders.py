import shutil
from types import SimpleNamespace

import psutil

import targets


def test_a_store_on_a_network_file_system_has_no_write_ahead_log(store, cat, tmp_path, monkeypatch):
    store.close()
    shutil.copytree(store.folder, tmp_path / "nfs" / "copied")
    mount = SimpleNamespace(mountpoint=str((tmp_path / "nfs").resolve()), fstype="nfs4")
    monkeypatch.setattr(psutil, "disk_partitions", lambda all, real=psutil.disk_partitions: [*real(all), mount])
    for folder, logged in (("nfs/copied", False), ("nfs/new", False), ("store", True)):
        with targets.open(tmp_path / folder) as opened:
            opened.define("y", "1")
            assert "y" in opened.definitions
            assert (opened.folder / "targets.sqlite-shm").exists() == logged
            assert (opened.folder / "targets.sqlite").read_bytes()[18] == (2 if logged else 1)
