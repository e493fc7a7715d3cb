"""The entry point: every failure becomes one line and exit status 2."""

import gc
import logging
import sys

import click

from sklearn_tdsv import __version__
from sklearn_tdsv.cli import _live, _research, _voices

tdsv = click.Group(
    "tdsv",
    commands=[*_voices.COMMANDS, *_live.COMMANDS, *_research.COMMANDS],
    help="Text-dependent speaker verification: is this the right person, saying the right phrase?",
)
click.version_option(__version__, prog_name="tdsv")(tdsv)


def _one_line(error: BaseException) -> str:
    if isinstance(error, click.ClickException):
        text = error.format_message()
    elif isinstance(error, OSError) and error.filename:
        text = f"{error.filename}: {error.strerror}"
    elif isinstance(error, ValueError | OSError | ImportError):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.splitlines())


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and exit with its status."""
    logger = logging.getLogger("sklearn_tdsv")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler := logging.StreamHandler())
    try:
        status = tdsv.main(arguments, "tdsv", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except Exception as error:  # Python would exit with 1, which here means "rejected".
        click.echo(f"tdsv: error: {_one_line(error)}", err=True)
        status = 2
    finally:
        logger.removeHandler(handler)
    sys.exit(status or 0)


def run() -> None:
    """Be the whole process, with no time lost on collecting garbage during imports or at exit."""
    gc.set_threshold(1_000_000)
    try:
        main()
    finally:
        gc.freeze()
