"""The `targets` command."""

import atexit
import gc
import os
import sys
import warnings
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import click

from targets.cli import adding, admin, asking, correcting, demo, history, listing, matching, plotting, tracing, trusting
from targets.cli.cures import with_options
from targets.cli.options import Address
from targets.cli.terminal import note
from targets.errors import TargetsError, user_path

_SECTIONS: dict[str, list[click.Command]] = {
    "Adding": [demo.demo, adding.ingest, adding.attach, adding.define],
    "Asking": [asking.pull, asking.explain, asking.aggregate, matching.crossmatch, plotting.plot],
    "Correcting and tracing": [correcting.edit, correcting.drop, correcting.caveat, tracing.caveats, tracing.why],
    "Names and versions": [
        *(listing.list_, listing.show, history.name_, history.history, history.diff, history.restore),
        *(history.refresh, history.invalidate, history.dependents, history.recipe, history.load),
    ],
    "Running a store": [
        *(trusting.init, trusting.trust, admin.status, admin.jobs, admin.cancel),
        *(admin.verify, admin.gc, admin.remove, admin.backup),
    ],
}


class _Commands(click.Group):
    """With those that other packages add through the entry point `targets.commands`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted([*self.commands, *entry_points(group="targets.commands").names])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        return next((each.load() for each in entry_points(group="targets.commands", name=cmd_name)), None)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By topic, and with each one's first sentence wrapped, where click would cut it."""
        added = [self.get_command(ctx, name) for name in self.list_commands(ctx) if name not in self.commands]
        for title, commands in (_SECTIONS | {"Serving": list(filter(None, added))}).items():
            with formatter.section(title):
                formatter.write_dl([(str(each.name), each.get_short_help_str(limit=200)) for each in commands])

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"note: {message}")
            try:
                return super().invoke(ctx)
            except click.UsageError as error:
                raise self._with_cure(error, ctx) from None
            except TargetsError as error:
                note(f"error: {with_options(error)}")
                ctx.exit(1)
            except OSError as error:
                if isinstance(error, BrokenPipeError):
                    raise  # click ends quietly
                note(f"error: {error}")
                os._exit(1)  # flushing the output at exit would fail again
            except KeyboardInterrupt:
                note("interrupted; the rows that were finished are stored")
                sys.stdout.flush()
                os._exit(130)  # a calculator may still be running, and Python would wait for its library

    def _with_cure(self, error: click.UsageError, ctx: click.Context) -> click.UsageError:
        if isinstance(error, click.NoSuchOption) and (flag := error.option_name) in (
            "--store",
            "--database",
            "--broker",
        ):
            example = f"targets {flag} ... {ctx.invoked_subcommand} ..."
            return click.UsageError(f"{flag} goes before the command, as in `{example}`", error.ctx)
        if error.message.startswith("Got unexpected extra argument"):
            cure = "put quotes around text with spaces, and commas in a list, as in -a ra,dec"
            return click.UsageError(f"{error.message}; {cure}", error.ctx)
        return error


@click.group(
    cls=_Commands,
    commands=[each for commands in _SECTIONS.values() for each in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--store",
    type=click.Path(path_type=Path),
    default="targets-store",
    envvar="TARGETS_STORE",
    metavar="FOLDER",
    show_default=True,
    show_envvar=True,
    help="The store's folder.",
)
@click.option("--database", envvar="TARGETS_DATABASE", metavar="URL", show_envvar=True, help="A team's PostgreSQL.")
@click.option("--broker", envvar="TARGETS_BROKER", metavar="URL", show_envvar=True, help="Redis, to reach workers.")
@click.version_option(package_name="astro-targets")
@click.pass_context
def main(ctx: click.Context, store: Path, database: str | None, broker: str | None) -> None:
    """Ask catalogs for attributes of the sources that pass a criterion. Only the rows needed are computed, once."""
    # Imports make many objects and no garbage, yet Python searches them again and again, and once more at exit
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    ctx.obj = Address(user_path(store, "a store is a folder"), database or "", broker or "")
