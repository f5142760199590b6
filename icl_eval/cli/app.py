"""The command table, and how errors become exit statuses."""

import errno
import logging
import os
import sys
from pathlib import Path

import typer

from icl_eval.cli import benchmark, curate, ratings, report, retrieval, run, scoring, slides, train
from icl_eval.support.errors import InputError, printable
from icl_eval.support.files import MOVE_THE_CACHE, cache_root

BAD_INPUT, INTERRUPTED = 2, 130
FIXES = {
    **dict.fromkeys(
        (errno.ENOSPC, errno.EDQUOT), "Finished work is saved: make room, and run it again."
    ),
    errno.EROFS: "Choose a folder that can be written.",
    errno.EACCES: "Check its permissions, or choose another path.",
}

app = typer.Typer(
    help=(
        "Evaluate pathology report generation with retrieved in-context examples.\n\n"
        "Start with `demo`, then `check` and `run` on your own data. A query is a case to write a "
        "report for; the pool is the cases that may be its examples; an arm is one way of getting "
        "the reports, and one row of the results. docs/quick-start.md explains more."
    ),
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks could print reports and keys.
    rich_markup_mode=None,
)
for module in (run, benchmark, slides, retrieval, scoring, ratings, report, train, curate):
    app.add_typer(module.commands)


class _Messages(logging.Handler):
    """Looks up standard error for each message, since a live progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def _explained(error: InputError | OSError) -> str:
    if not isinstance(error, OSError) or error.errno not in FIXES or not error.filename:
        return str(error)
    in_cache = Path(error.filename).absolute().is_relative_to(cache_root())
    return (
        f"{error.filename}: {error.strerror}. {MOVE_THE_CACHE if in_cache else FIXES[error.errno]}"
    )


def main() -> None:
    logger = logging.getLogger("icl_eval")
    logger.handlers = [_Messages()]
    logger.propagate = False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        app(prog_name="icl-eval")
    except (InputError, OSError) as error:
        print(printable(f"Error: {_explained(error)}"), file=sys.stderr)
        sys.exit(BAD_INPUT)
    except SystemExit as stop:
        if stop.code == INTERRUPTED:  # How typer reports Ctrl-C.
            print("Interrupted. Finished work is saved: run it again to resume.", file=sys.stderr)
        raise
