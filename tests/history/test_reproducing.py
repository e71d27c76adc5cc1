"""A recipe gives the same Target in another store."""

import hashlib

import numpy as np
import pytest
import yaml

import targets
from targets import TargetsError, TargetsWarning
from targets.api import reproducing
from targets.storage import trust


class Model:
    def __init__(self, weight):
        self.weight = weight


@pytest.fixture
def result(store, rows, tmp_path, counter):
    """With appends, edits, a caveat, a match, an aggregate, a calculator, a file and an object."""
    (folder := tmp_path / "paper").mkdir()
    for name, table in {
        "a.fits": rows(60, 1),
        "b.csv": rows(9, 2, 60),
        "c.csv": rows(9, 3, 69),
        "d.ecsv": rows(50, 4),
    }.items():
        table.write(folder / name)
    np.savetxt(tmp_path / "offsets.txt", [0.25, 0.5])
    store.ingest(folder / "a.fits", name="survey", nulls={"id": np.int64(7), "mag": float("inf")}, epoch=2016.0)
    store["survey"] = store["survey"].edit("mag", "mag + 1", where="id < 3", reason="flat")
    store.ingest(folder / "*.csv", name="survey", append=True)
    log = counter.log

    @store.calculator
    def shifted(mag, *, offsets, model):
        with open(log, "a") as file:
            file.write(f"{len(mag)} 0\n")
        return mag * model.weight + np.loadtxt(offsets)[1]

    cat = store["survey"].drop("id = 5", "ghost").caveat("mag", "mag > 19", "faint: 'quoted' # \u00e9")
    groups = cat.aggregate({"n": "count(*)"}, by="id % 3 AS k")
    match = cat.crossmatch(store.ingest(folder / "d.ecsv", name="other"), 400).join(
        groups, on=("id % 3", "k"), prefix="g_"
    )
    parameters = {"offsets": store.file(tmp_path / "offsets.txt"), "model": store.object(Model(2))}
    target = match.pull(["id", "shifted", "abs_other_mag", "g_n"], parameters=parameters)
    target.export_recipe(folder / "recipe.yaml")
    return target


@pytest.fixture
def elsewhere(tmp_path, result, monkeypatch, counter):
    """A store that this user made, in a program that never saw the code."""
    monkeypatch.setattr(trust, "_own_code", set())
    with targets.open(tmp_path / "elsewhere", database="") as store:
        yield store


def test_a_recipe_gives_the_same_id_and_values_once_its_code_is_trusted(result, elsewhere, tmp_path, counter, command):
    text = (file := tmp_path / "paper" / "recipe.yaml").read_text()
    assert all(f"  {line}\n" in text for line in [*result.recipe.splitlines(), "def shifted(mag, *, offsets, model):"])
    assert f"{tmp_path}/paper" not in text
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    loaded = elsewhere.load_recipe(file, "paper")
    assert loaded.id == result.id and elsewhere.trusted and not elsewhere.definitions
    for attempt in (loaded.process, elsewhere.load_recipe(file).with_parameters(model=3).process):
        with pytest.raises(TargetsError, match="came in a recipe that you have not trusted"):
            attempt()
    assert counter.take() == 0
    assert "np.loadtxt(offsets)" in command("show", "paper", folder=elsewhere.folder).stdout
    command("trust", "paper", folder=elsewhere.folder)
    assert loaded.to_arrow() == result.to_arrow() and loaded.count() > 20
    assert loaded.caveats().as_array().tolist() == result.caveats().as_array().tolist()
    assert elsewhere.verify().clean and loaded.state == "current"


@pytest.mark.team
def test_the_commands_and_a_teams_store(store, rows, command, tmp_path, monkeypatch):
    rows(9, 1).write(tmp_path / "a.fits")
    with targets.open(tmp_path / "mine", database="") as mine:
        mine.calculator(lambda id: id * 3, provides="x")
        mine["t"] = target = mine.ingest(tmp_path / "a.fits").pull(["x"], order_by="id")
    with monkeypatch.context() as patch:
        patch.delenv("TARGETS_DATABASE")
        assert "order by id" in command("recipe", "t", folder=mine.folder).stdout
        command("recipe", "t", "-o", file := mine.folder / "t.yaml", folder=mine.folder)
        assert "exists" in command("recipe", "t", "-o", file, folder=mine.folder, status=1).stderr
    monkeypatch.setattr(trust, "_own_code", set())
    assert "'a.fits', which is not in" in command("load", file, status=1).stderr
    assert command("load", file, "--inputs", tmp_path, "--name", "t").stdout.strip() == target.id
    command("pull", "t", status=1)
    command("load", file, "--trust")
    assert command("pull", "t").stdout.split() == ["x", *map(str, range(0, 27, 3))]


def test_code_that_the_store_had_stays_trusted_and_tables_in_memory_are_asked_for(
    store, cat, rows, tmp_path, monkeypatch
):
    store.calculator(lambda id: id * 3, provides="x")
    cat.pull(["x"]).export_recipe(file := tmp_path / "r.yaml")
    with targets.open(tmp_path / "other") as other:
        other.calculator(lambda id: id * 3, provides="x")
        monkeypatch.setattr(trust, "_own_code", set())
        with pytest.raises(TargetsError, match=r"needs 200 rows with the columns id, ra.* ingest them first"):
            other.load_recipe(file)
        other.ingest(rows(200, 1), name="theirs")
        monkeypatch.setattr(reproducing, "library_version", lambda name: "0")
        with pytest.warns(TargetsWarning, match=r"made with .*numpy.* values may differ"):
            assert other.load_recipe(file).process().computed == {"x": 200}
        with pytest.raises(TargetsError, match="in use"):
            other.load_recipe(file, "theirs")


def test_a_recipe_loads_however_an_editor_saved_it(store, cat, tmp_path):
    (target := cat.drop("id = 1", reason="Lyman α").pull(["id"])).export_recipe(file := tmp_path / "r.yaml")  # noqa: RUF001
    text = file.read_text()
    for saved in [
        f"---\n{text}...\n".encode(),
        f"%YAML 1.1\n---\n\n# From the paper\n{text}".encode(),
        text.replace("\n", "\r").encode(),
        text.replace("\n", "\r\n").encode("utf-16"),
        yaml.safe_dump(yaml.safe_load(text), sort_keys=False).encode(),
    ]:
        file.write_bytes(saved)
        assert store.load_recipe(file) == target
    for saved, message in [(text.encode("cp1253"), "no longer text in UTF-8"), (f"{text}]".encode(), r"line \d+ is")]:
        file.write_bytes(saved)
        with pytest.raises(TargetsError, match=message):
            store.load_recipe(file)


def test_a_changed_or_foreign_file_is_refused(elsewhere, rows, tmp_path):
    text = (file := tmp_path / "paper" / "recipe.yaml").read_text()

    def resigned(**changes):
        content = yaml.safe_load(text)
        del content["checksum"]
        content |= {key: change(content[key]) for key, change in changes.items()}
        return (
            text.partition("\n")[0]
            + "\n"
            + yaml.dump(content | {"checksum": reproducing._Recipe(**content).checksum}, sort_keys=False)
        )

    extra = {hashlib.sha256(b"x").hexdigest() + "/../../x": b"x"}
    for changed, message in [
        ("SIMPLE  =  T", "not a recipe"),
        ("", "not a recipe"),
        (text.replace("format 1", "format 2"), "newer format"),
        (text[: len(text) // 2], "changed or cut short"),
        (text.replace("ghost", "spook", 1), "changed or cut short"),
        (text + "more: !!python/object/apply:os.getcwd []\n", "changed or cut short"),
        (resigned(code=lambda code: code.replace("model.weight", "2")), "changed"),
        (resigned(records=lambda found: {id: each.replace("ghost", "spook") for id, each in found.items()}), "changed"),
        (resigned(files=lambda files: dict.fromkeys(files, b"other")), "changed"),
        (resigned(files=lambda files: files | extra), "changed"),
        (
            resigned(inputs=lambda found: {id: each.replace('["a.', '["../paper/a.') for id, each in found.items()}),
            "is not in",
        ),
    ]:
        file.write_text(changed)
        with pytest.raises(TargetsError, match=message):
            elsewhere.load_recipe(file)
    file.write_text(text)
    rows(60, 8).write(tmp_path / "paper" / "a.fits", overwrite=True)
    with pytest.raises(TargetsError, match=r"a\.fits holds other values"):
        elsewhere.load_recipe(file)
    with pytest.raises(TargetsError, match="cannot read the recipe"):
        elsewhere.load_recipe(tmp_path / "absent.yaml")
    assert not list(elsewhere.folder.glob("segments/*"))
