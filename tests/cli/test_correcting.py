import json

import pytest
from click.testing import CliRunner

from targets.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TARGETS_STORE", "store")
    (tmp_path / "stars.csv").write_text("id,z,g\n1,0.1,15\n2,0.2,16\n3,0.7,17\n")

    def call(*arguments, status=0):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    call("ingest", "stars.csv", "--name", "stars", "--role", "redshift=z")
    return call


def test_corrections_and_caveats_move_the_name_and_are_mentioned(cli):
    assert "caveat" not in cli("pull", "stars").stderr
    cli("edit", "stars", "z=0.25", "g=-g", "--where", "id = 2", "--reason", "wrong line")
    cli("drop", "stars", "--where", "id = 1", "--reason", "a ghost")
    cli("caveat", "stars", "z", "--where", "z > 0.5", "-m", "too \x1b[2Jfar")
    pulled = cli("pull", "stars")
    assert pulled.stdout.splitlines()[1:] == ["2,0.25,-16", "3,0.7,17"]
    assert pulled.stderr.splitlines()[-3:] == [
        "caveat: too \\x1b[2Jfar [z: 1 row]",
        "caveat: wrong line [z, g: 1 row]",
        "caveat: a ghost [1 row perhaps left out]",
    ]
    assert json.loads(cli("caveats", "stars", "-a", "abs_g", "-w", "id = 2", "--json").stdout) == [
        {"attribute": "abs_g", "message": "wrong line", "rows": 1}
    ]
    assert "a ghost" in cli("caveats", "stars").stdout
    assert "caveat: wrong line" in cli("plot", "stars", "g", "-o", "g.fits").stderr
    assert "from 0.2 to 0.25 where id = 2: wrong line" in cli("why", "stars", "0", "abs_g").stdout
    assert json.loads(cli("why", "stars", "0", "Z", "-w", "id = 3", "--json").stdout)["value"] == 0.7


def test_save_as_leaves_the_name_and_takes_no_other(cli):
    cli("caveat", "stars", "-m", "preliminary", "--save-as", "draft")
    assert "no caveat" in cli("caveats", "stars").stderr
    assert "preliminary" in cli("caveats", "draft").stdout
    assert "in use" in cli("drop", "stars", "-w", "id = 1", "--reason", "r", "--save-as", "draft", status=1).stderr
    assert "is not ATTRIBUTE=EXPRESSION" in cli("edit", "stars", "z", "-w", "id = 1", "--reason", "r", status=2).stderr
    assert "has 3 rows" in cli("why", "stars", "3", "z", status=1).stderr
