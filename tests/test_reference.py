"""The reference pages list what the product has, and nothing else."""

import ast
import inspect
import re
import tomllib
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import targets
from targets.cli import main

DOCS = Path(__file__).parents[1] / "docs"
PUBLIC = {name: getattr(targets, name) for name in targets.__all__}
CLASSES = {name: each for name, each in PUBLIC.items() if inspect.isclass(each) and not issubclass(each, Exception)}
INTERNAL = {"Frame": {"node", "summary"}}


def rows(text):
    """The cells of each table row that starts with code."""
    return [re.split(r"(?<!\\)\|", line)[1:-1] for line in text.splitlines() if line.startswith("| `")]


def listed(section):
    """Each name in the first column of a section's tables, with its arguments where it shows them."""
    text = (DOCS / "api.md").read_text().split(f"\n## `{section}`\n")[1].split("\n## ")[0]
    return dict(found for first, *_ in rows(text) for found in re.findall(r"`(\w+)(\(.*?\))?`", first))


def arguments(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return re.sub(r"<object .*?>", "...", str(inspect.Signature(bare)))


def members(cls):
    """Those of the class, its fields, and what its methods assign to."""
    names = set(dir(cls))
    for base in (each for each in cls.__mro__ if each.__module__.startswith("targets.")):
        names |= set(inspect.get_annotations(base))
        for node in ast.walk(ast.parse(inspect.getsource(base))):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                names |= {node.attr} if ast.unparse(node.value) == "self" else set()
    return {name for name in names if not name.startswith("_")}


def entry(value):
    return arguments(value) if inspect.isfunction(value) else ""


def test_the_package_completes_its_names_and_tells_its_version():
    assert dir(targets) == sorted(PUBLIC)
    assert targets.__version__ == tomllib.loads((DOCS.parent / "pyproject.toml").read_text())["project"]["version"]


def test_the_package_is_listed():
    assert listed("targets") == {name: entry(each) for name, each in PUBLIC.items() if name not in CLASSES}


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_is_listed_with_its_methods_arguments(name):
    cls = CLASSES[name]
    own = members(cls) - INTERNAL.get(name, set())
    if targets.Target in cls.__mro__[1:]:
        own -= members(targets.Target)
    expected = {each: entry(getattr(cls, each, None)) for each in own}
    if cls is targets.Ingestion:  # the very methods of a catalog, whose arguments are listed there
        expected |= {each: "" for each in own if getattr(cls, each, None) is getattr(targets.Catalog, each, None)}
    assert listed(name) == expected


def options(command):
    own = (each for each in command.params if isinstance(each, click.Option))
    return {
        next(flag for flag in flags if flag.startswith("--"))
        for each in own
        for flags in (each.opts, each.secondary_opts)
        if flags
    }


def test_every_command_is_listed_with_its_options():
    page, context = (DOCS / "cli.md").read_text(), click.Context(main)
    commands = {row[0].split()[0].strip("`"): set(re.findall(r"--[\w-]+", row[2])) for row in rows(page) if row[2:]}
    assert commands == {name: options(main.get_command(context, name)) for name in main.list_commands(context)}
    assert set(re.findall(r"--[\w-]+", re.search(r"targets \[.*", page)[0])) == options(main)


def test_help_gives_each_command_a_whole_sentence():
    commands = CliRunner().invoke(main, ["--help"]).stdout.split("Adding:")[1]
    assert "a TAP service, or a HATS or Parquet folder." in " ".join(commands.split())
    assert "..." not in commands
    assert sorted(re.findall(r"^  (\w+)", commands, re.MULTILINE)) == main.list_commands(click.Context(main))


def test_every_environment_variable_is_listed():
    def variables(text):
        return set(re.findall(r"\bTARGETS_[A-Z_]+", text))

    source = "".join(path.read_text() for path in (DOCS.parent / "src").rglob("*.py"))
    assert variables((DOCS / "cli.md").read_text()) == variables(source)
