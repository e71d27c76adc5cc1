"""A Target's whole recipe as one file, and the same Target from that file in another store."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import yaml  # type: ignore[import-untyped, unused-ignore]
from sqlalchemy import select

from dbschema import tables
from targets.api import ingesting, versions
from targets.api.handles import handle
from targets.api.recipes import code_of, snapshots_of, uses
from targets.api.session import Session
from targets.api.target import Target
from targets.errors import TargetsError, user_path, warn
from targets.formats.writing import check_path, replacing
from targets.model import graph
from targets.model.attached import Attached
from targets.model.catalogs import Ingested
from targets.model.edits import Edited
from targets.model.identity import Node, canonical, decode, digest
from targets.model.segments import Segment
from targets.model.views import Aggregate
from targets.snapshots import library_version
from targets.storage import foreign
from targets.storage.blob_uses import BLOB_KEY, blobs_of
from targets.storage.folder import Storage
from targets.storage.patches import check_patch
from targets.storage.registry import nodes_of

_FORMAT = 1
_HEADING = f"""# A recipe for astro-targets, format {_FORMAT}.
# `targets load FILE` makes this Target again from the same input files. The file cannot be edited.
"""
_MOST_BYTES, _START_BYTES = 1 << 30, 1 << 12
# A program that saves YAML again drops the heading, and may sort the keys
_SIGN = re.compile(rb"A recipe for astro-targets, format (\d{1,9})|(?:target|checksum)\W+[0-9a-f]{64}")
_DEFINITIONS = select(tables.definitions.c.id)
_WITH_STORED_VALUES = select(tables.targets.c.id).where(tables.targets.c.document.like('{"Calculate"%{"Stored%'))


@dataclass(frozen=True)
class _Recipe:
    """In the order of the file."""

    target: str
    steps: str
    code: str
    libraries: dict[str, str]  # their versions
    inputs: dict[str, str]  # for each segment that came from files, their names and options
    records: dict[str, str]  # the documents by id, each after those that it refers to
    files: dict[str, bytes]

    @property
    def checksum(self) -> str:
        hashes = {key: hashlib.sha256(data).hexdigest() for key, data in self.files.items()}
        return digest(canonical(vars(self) | {"files": hashes}))

    @property
    def is_well_formed(self) -> bool:
        tables = [(self.libraries, str), (self.inputs, str), (self.records, str), (self.files, bytes)]
        return all(isinstance(each, str) for each in (self.target, self.steps, self.code)) and all(
            isinstance(table, dict) and all(isinstance(k, str) and isinstance(v, kind) for k, v in table.items())
            for table, kind in tables
        )


class _Dumper(yaml.SafeDumper):  # type: ignore[misc, unused-ignore]
    def represent_str(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, style="|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def export(target: Target[Any], path: Any, overwrite: bool) -> None:
    check_path(file := user_path(path, "a recipe is written to a file"), overwrite)
    storage, root = target._session.storage, target._node
    nodes = nodes_of([root])
    records = {node.id: node.document for node in nodes}
    paths = {key: storage.blobs.path(key) for key in sorted(blobs_of(records.values()))}
    if sum(each.stat().st_size for each in paths.values()) > _MOST_BYTES // 2:
        raise TargetsError(f"its files and objects are over {_MOST_BYTES >> 21} MiB, too much for a recipe; use backup")
    libraries = {"astro-targets", "astropy", "numpy"}.union(*(each.libraries for each in snapshots_of(*uses(root))))
    inputs = {each.id: storage.registry.inputs(each.id) for each in nodes if isinstance(each, Segment)}
    recipe = _Recipe(
        root.id,
        target.recipe + "\n",
        _code(root),
        {name: library_version(name) for name in sorted(libraries)},
        {id: json.dumps({key: own[key] for key in ("files", "options")}) for id, own in inputs.items() if own},
        records,
        {key: each.read_bytes() for key, each in paths.items()},
    )
    with replacing(file) as temporary, temporary.open("x", encoding="utf-8") as stream:
        stream.write(_HEADING)
        content = vars(recipe) | {"checksum": recipe.checksum}
        yaml.dump(content, stream, _Dumper, sort_keys=False, allow_unicode=True, width=_MOST_BYTES)


def load(session: Session, path: Any, name: str | None, inputs: Any, trust: bool) -> Any:
    if not isinstance(trust, bool):
        raise TargetsError(f"trust is True or False, not {trust!r}")
    storage, file = session.storage, user_path(path, "a recipe is a file")
    folder = file.parent if inputs is None else user_path(inputs, "inputs is the folder of the input files")
    recipe, root = _read(file)
    if name is not None and storage.registry.named(ingesting.check_name(name)) not in (None, root):
        raise TargetsError(f"the name {name!r} is in use; choose another")
    definitions, parameters = uses(root)
    keys = foreign.keys_of(definitions, [*parameters, *(pair for each in definitions for pair in each.defaults)])
    if trust:
        foreign.release(storage.database, keys)
    else:
        foreign.hold(storage.database, keys.keys() - _known_keys(storage))
    for key, data in recipe.files.items():
        storage.blobs.put_bytes(data, key[64:])
    for step in graph.dependencies_first(root, history=True):
        if isinstance(step, Ingested) and not storage.registry.holds(step):
            _supply(session, step, recipe, folder)
    storage.registry.save([root])
    if differing := [f"{each} {own}" for each, own in recipe.libraries.items() if _version(each) != own]:
        warn(f"the recipe was made with {', '.join(differing)}; under other versions, values may differ")
    if name is None:
        return handle(session, root)
    versions.set_name(session, name, handle(session, root), f"loaded from {file.name!r}")
    return versions.target_for(session, name)


def release(storage: Storage, target: Any) -> None:
    found = uses(target._node) if isinstance(target, Target) else ([target], target.defaults)
    foreign.release(storage.database, foreign.keys_of(*found))


def _read(file: Path) -> tuple[_Recipe, graph.Target]:
    try:
        with file.open("rb") as stream:
            sign = _SIGN.search((start := stream.read(_START_BYTES)).replace(b"\0", b""))  # UTF-16 is YAML too
            if not sign or (sign[1] and int(sign[1]) > _FORMAT):
                is_newer = bool(sign)
                cure = "upgrade Targets" if is_newer else "make one with `targets recipe NAME -o FILE`"
                raise TargetsError(f"{file} is {'a recipe in a newer format' if is_newer else 'not a recipe'}; {cure}")
            if file.stat().st_size > _MOST_BYTES:
                raise TargetsError(f"{file} is over {_MOST_BYTES >> 30} GiB, which no recipe is")
            text = start + stream.read()
    except OSError as error:
        raise TargetsError(f"cannot read the recipe {file}: {error.strerror}") from None
    where = ""
    try:
        content = yaml.safe_load(text)
        checksum = content.pop("checksum")
        if (recipe := _Recipe(**content)).is_well_formed and recipe.checksum == checksum and (root := _root(recipe)):
            return recipe, root
    except yaml.reader.ReaderError:
        raise TargetsError(f"{file} is no longer text in UTF-8; save it as that, or get the original") from None
    except yaml.MarkedYAMLError as error:
        where = f" (line {error.problem_mark.line + 1} is not valid there)" if error.problem_mark else ""
    except Exception:  # the file may hold anything
        pass
    raise TargetsError(
        f"{file} has been changed or cut short since it was exported{where}; get the original, or export again"
    )


def _root(recipe: _Recipe) -> graph.Target | None:
    """None unless each record and file has its hash, and the code that is shown is the code that would run."""
    nodes: dict[str, Node] = {}
    for id, document in recipe.records.items():
        nodes[id] = decode(json.loads(document), lambda _, known: nodes[known])
        if (nodes[id].id, nodes[id].document) != (id, document):
            return None
    root = cast(graph.Target, nodes[recipe.target])
    is_whole = blobs_of(each.document for each in nodes_of([root])) == recipe.files.keys() and all(
        BLOB_KEY.fullmatch(key) and hashlib.sha256(data).hexdigest() == key[:64] for key, data in recipe.files.items()
    )
    return root if is_whole and recipe.code == _code(root) else None


def _supply(session: Session, catalog: Ingested, recipe: _Recipe, folder: Path) -> None:
    """Have its rows in the store, and save it."""
    storage = session.storage
    if isinstance(catalog, Attached):  # a file must not decide which hosts are given the user's passwords
        raise TargetsError(f"the recipe reads the {catalog.label}; attach that first, with the options that it had")
    if isinstance(catalog, Edited) and catalog.correction:
        check_patch(storage.blobs, catalog)
        storage.registry.save([catalog])
        return
    if isinstance(catalog.origin, Aggregate) and not isinstance(catalog, Edited):
        assert session.executor.materialise
        if session.executor.materialise(catalog.origin) != catalog:
            raise TargetsError(f"the recipe's {catalog.origin.label} gives other values here; see its libraries")
        return
    made = None
    for place, segment in enumerate(catalog.segments):
        if storage.registry.holds_segment(segment.id):
            made = None
        else:
            earlier = made or (Ingested(catalog.segments[:place], catalog.epoch, catalog.nulls) if place else None)
            made = _ingested(storage, segment, recipe.inputs.get(segment.id), folder, earlier)

    def has_files(_: str | None) -> None:
        for each in catalog.segments:
            storage.segments.home(each)

    storage.registry.add_catalog(catalog, None, has_files)


def _ingested(storage: Storage, segment: Segment, inputs: str | None, folder: Path, onto: Ingested | None) -> Ingested:
    names = ", ".join(each.attribute.name for each in segment.columns[:8] if each.listed)
    wanted = f"the recipe needs {segment.rows:,} {'appended ' * bool(onto)}rows with the columns {names}"
    if inputs is None:
        raise TargetsError(f"{wanted}, and does not know their file; ingest them first, as they were ingested there")
    try:
        known = json.loads(inputs)
        files = [Path(each) for each in known["files"]]
        request = ingesting.Request(**{k: v for k, v in known["options"].items() if k in ingesting.OPTIONS})
    except (ValueError, TypeError, KeyError, AttributeError):
        raise TargetsError(f"{wanted}, and its note of their files is damaged; ingest them first") from None
    for file in files:
        if file.is_absolute() or ".." in file.parts or not (folder / file).exists():
            raise TargetsError(f"{wanted}, from {str(file)!r}, which is not in {folder}; give its folder as inputs")

    def is_same(found: Segment) -> None:
        if found != segment:
            raise TargetsError(
                f"{wanted}, and {folder / files[0]} holds other values; get the file that it was made from"
            )

    return ingesting.ingest(storage, [folder / each for each in files], None, request, onto=onto, check=is_same)


def _known_keys(storage: Storage) -> set[str]:
    """Of the code, objects and files that the store has already."""
    registry, rows = storage.registry, storage.database.rows
    definitions = [registry.definition(id) for (id,) in rows(_DEFINITIONS)]
    parameters = [pair for (id,) in rows(_WITH_STORED_VALUES) for pair in cast(Any, registry.load(id)).parameters]
    return set(foreign.keys_of(definitions, [*parameters, *(pair for each in definitions for pair in each.defaults)]))


def _code(root: graph.Target) -> str:
    """YAML shows lines as they are only without spaces at their ends."""
    return "".join(f"{line.rstrip()}\n" for line in code_of(*uses(root)).strip().splitlines())


def _version(library: str) -> str:
    return library_version(library) if library else "absent"
