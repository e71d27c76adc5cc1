import getpass
import json

import pytest
from click.testing import CliRunner
from servers import PASSWORD

from targets.cli import main

pytestmark = pytest.mark.both_databases


@pytest.fixture
def command(store):
    def invoke(*words, status=0):
        result = CliRunner().invoke(main, ["--store", str(store.folder), *map(str, words)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert PASSWORD not in result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    return invoke


def test_status_reports_the_disk_and_the_rows(command, store, cat, doubled):
    doubled()
    found = command("status", "--json")
    assert (found["broker"], found["workers"], found["jobs"], found["trusted"]) == (None, {}, [], True)
    assert found["disk"]["segments"] > 20_000 * 40
    assert 20_000 * 8 < found["disk"]["cache"] < found["disk"]["budget"]
    assert set(found["rows"]) == {"computed", "reused"}
    assert "reachable, format" in command("status")


def test_jobs_are_listed_and_cancelled(command, store):
    job = store._storage.jobs.start("slow things")
    assert "slow things" in command("jobs")
    assert "cancelled" in command("cancel", job[:8])
    assert command("jobs", "--json") == []
    assert "cancelled by" in command("jobs", "--all")
    assert "not running" in command("cancel", job, status=1)


def test_gc_verify_backup_and_remove(command, store, doubled, cached, tmp_path):
    doubled()
    assert "of 50.0 GB" in command("gc", "--budget", "50GB")
    assert "nothing is damaged" in command("verify")
    command("backup", tmp_path / "copy")
    assert (tmp_path / "copy" / "targets.sqlite").exists()
    cached()[0].unlink()
    assert "dropped 1 damaged fragment" in command("verify")
    (path,) = store.folder.glob("segments/*/1_ra/c.0")
    path.unlink()
    assert str(path) in command("verify", status=1)
    assert "removed the name 'survey'" in command("remove", "survey")
    command("verify")


def test_show_gives_who_made_a_target_and_its_code_without_running_it(command, store, cat, counter):
    @store.calculator
    def tripled(mag, *, log=counter.log):
        import counting

        counting.note(log, len(mag))
        return mag * 3

    target = cat.pull(["ra"], where="tripled > 50")
    store.trust(False)
    assert "return mag * 3" in command("show", target.id[:12])
    assert command("show", target.id, "--json")["author"] == getpass.getuser()
    assert command("list", "--json")[0]["created"] == cat.created.isoformat(timespec="seconds")
    assert getpass.getuser() in command("list")
    assert not counter.take()
