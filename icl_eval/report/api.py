"""The Python twin of `icl-eval report`."""

from pathlib import Path

from icl_eval.report.page.write import write_page
from icl_eval.report.saved import read_run
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath


def make_report(run: StrPath, *, export: StrPath | None = None) -> Path:
    """Write RUN/report.html from a finished run's files, and return its path.

    `export` is a folder for the tables as Markdown, CSV and LaTeX, and the plots as SVG and PDF.
    """
    if export is not None and Path(export).is_file():
        raise InputError(f"{export} is a file. Give --export a folder.")
    saved = read_run(Path(run))
    if export is not None:
        if Path(export, "predictions.jsonl").exists():
            raise InputError(
                f"{export} is a run folder, and exports would overwrite its scores.csv. "
                f"Give --export another, such as {Path(export, 'export')}."
            )
        from icl_eval.report.export import export_scores  # matplotlib is slow to import.

        export_scores(saved.scores, saved.labels, Path(export))
    return write_page(saved)
