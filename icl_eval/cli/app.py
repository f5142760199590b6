"""The command table, and how errors become exit statuses."""

import logging
import os
import sys

import typer

from icl_eval.cli import curate, report, retrieval, run, scoring, slides, train
from icl_eval.report.layout import printable
from icl_eval.support.errors import InputError

BAD_INPUT, INTERRUPTED = 2, 130

app = typer.Typer(
    help="Evaluate pathology report generation with retrieved in-context examples.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks could print reports and keys.
    rich_markup_mode=None,
)
for module in (run, slides, retrieval, scoring, report, train, curate):
    app.add_typer(module.commands)


class _Messages(logging.Handler):
    """Looks up standard error for each message, since a live progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def main() -> None:
    logger = logging.getLogger("icl_eval")
    logger.handlers = [_Messages()]
    logger.propagate = False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    try:
        app(prog_name="icl-eval")
    except (InputError, OSError) as error:
        print(printable(f"Error: {error}"), file=sys.stderr)
        sys.exit(BAD_INPUT)
    except SystemExit as stop:
        if stop.code == INTERRUPTED:  # How typer reports Ctrl-C.
            print("Interrupted. Finished work is saved: run it again to resume.", file=sys.stderr)
        raise
