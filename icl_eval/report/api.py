"""The Python twin of `icl-eval report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from icl_eval.data.prediction import Prediction
from icl_eval.metrics.labels.scores import LabelScores
from icl_eval.metrics.results.schema import FORMAT_VERSION, Scores
from icl_eval.metrics.scorer import DEFAULT_METRICS
from icl_eval.report.page.cases import ExampleWords
from icl_eval.report.page.write import write_page
from icl_eval.runs.comparing import Sources, listed, score_sources
from icl_eval.runs.folder import RunFolder, require_not_run_file
from icl_eval.runs.schema import CaseRecord, Run, RunConfig
from icl_eval.runs.sources import source_labels, split_source
from icl_eval.support.errors import InputError
from icl_eval.support.files import StrPath

EXPORTED = ("scores", "audit", "comparisons", "ladder", "retrieval", "labels")
INHERITED = ("protocol", "length", "vocabulary", "seed")


def make_report(
    run: Sources, *, export: StrPath | None = None, out: StrPath | None = None, **options: Any
) -> Path:
    """Write a page, by default RUN/report.html, and return its path.

    One run is shown as it was scored. A list of runs or prediction files is scored into one table,
    with the keywords of `score_file`. `export` is a folder for the tables as Markdown, CSV and
    LaTeX, and the plots as SVG and PDF.
    """
    sources = listed(run)
    require_export_folder(export, [*sources, options.get("references")])
    first = split_source(sources[0])[0] if sources else Path()
    if len(sources) == 1 and not (first.is_file() or split_source(sources[0])[1] or options):
        folder = RunFolder(first)
        shown, page = folder.read(), Path(out or folder.page)
        views, words = [folder.views], None
    else:
        shown, views, words = _joined(sources, options)
        page = Path(out or Path(export or "", "report.html"))
    if page != RunFolder(shown.folder or "").page or shown.folder is None:
        require_not_run_file(page)
    if any(page.resolve() == split_source(source)[0].resolve() for source in sources):
        raise InputError(f"{page} is an input and would be overwritten. Choose another name.")
    export_tables(shown.scores, shown.labels, export)
    return write_page(shown, page, views, words)


def require_export_folder(export: StrPath | None, inputs: Sequence[StrPath | None]) -> None:
    for path in map(Path, filter(None, inputs if export is not None else ())):
        is_exported = path.stem in EXPORTED or path.stem.startswith("by-")
        if is_exported and path.resolve().parent == Path(export or "").resolve():
            raise InputError(
                f"{path} is an input, and exports would overwrite it. Give another folder."
            )
    if export is not None and Path(export).is_file():
        raise InputError(f"{export} is a file. Give --export a folder.")
    if export is not None and RunFolder(export).predictions.exists():
        raise InputError(
            f"{export} is a run folder, and exports would overwrite its scores.csv. "
            f"Give --export another, such as {Path(export, 'export')}."
        )


def export_tables(scores: Scores, labels: LabelScores | None, export: StrPath | None) -> None:
    if export is not None:
        from icl_eval.report.export import export_scores  # matplotlib is slow to import.

        export_scores(scores, labels, Path(export))


def _joined(sources: list[str], options: dict[str, Any]) -> tuple[Run, list[Path], ExampleWords]:
    """Scored as the first run was, unless `options` say otherwise."""
    paths = [split_source(source)[0] for source in dict.fromkeys(sources)]
    folders = [RunFolder(path) for path in paths if path.is_dir()]
    by_path = {folder.path: run for folder in folders if (run := folder.read_earlier())}
    runs = list(by_path.values())
    saved = runs[0].config.settings if runs else {}
    usual = {name: saved[name] for name in INHERITED if saved.get(name) is not None}
    if saved.get("primary") in DEFAULT_METRICS and "metrics" not in options:
        usual["primary"] = saved["primary"]
    rows, scores = score_sources(sources, **usual | options)
    cases = {id_: case for run in reversed(runs) for id_, case in run.cases.items()}
    joined = Run(
        folder=None,
        config=RunConfig(format_version=FORMAT_VERSION),
        predictions=tuple(rows),
        cases={row.id: _case(row) for row in rows} | cases,
        scores=scores,
    )
    labels = source_labels(paths) if len(paths) > 1 else {}
    words = {labels.get(p): run.config.settings.get("example_words") for p, run in by_path.items()}
    return joined, [folder.views for folder in folders], words


def _case(row: Prediction) -> CaseRecord:
    return CaseRecord(id=row.id, report=row.reference, hospital=row.hospital, category=row.category)
