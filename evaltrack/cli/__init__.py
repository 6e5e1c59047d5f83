"""The `evaltrack` command. Its modules import what is heavy inside their commands, so that `--help` is quick."""

import logging
import os
import sys
from typing import Annotated

import typer

from evaltrack.cli import data, listing, pack, pathtracker, probe, run, score, track, train
from evaltrack.cli.status import INTERRUPTED, SOME_FAILED, WRONG_INPUT
from evaltrack.core.errors import Diverged, InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(run.run)
app.command()(score.score)
app.command()(score.report)
app.command()(pack.pack)
app.command()(data.check)
app.command()(train.train)
app.command()(track.track)
app.command()(track.render)
app.command()(probe.probe)
app.add_typer(pathtracker.app, name="pathtracker")
app.command()(data.download)
app.command()(data.convert)
app.command("list")(listing.list_known)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"evaltrack {version('evaltrack')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _evaltrack(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Run, score and compare single-object trackers.

    To try it with no download: evaltrack run --tracker transt --dataset demo
    """


def main(arguments: list[str] | None = None) -> None:
    """Always ends in SystemExit. Notices and errors go to standard error."""
    log = logging.getLogger("evaltrack")
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False  # a plug-in that sets up the root logger would double every line
    try:
        app(arguments, prog_name="evaltrack")
    except (InputError, OSError) as error:  # the latter: a full disk, a folder that cannot be written to
        if os.environ.get("EVALTRACK_DEBUG"):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(WRONG_INPUT)
    except Diverged as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(SOME_FAILED)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        log.removeHandler(handler)
        log.propagate = True
