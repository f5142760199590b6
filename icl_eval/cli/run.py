"""Commands around a run: demo, run and prompts."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from icl_eval.cli import options as shared
from icl_eval.cli import score_options as scoring
from icl_eval.cli.options import flag, given, option
from icl_eval.report.layout import printable
from icl_eval.support.errors import InputError, count
from icl_eval.support.processes import processes

if TYPE_CHECKING:
    from icl_eval.experiment.result import Result

SOME_FAILED = 1
commands = typer.Typer()
log = logging.getLogger(__name__)


@commands.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For its data and results.")] = Path(
        "runs/demo"
    ),
) -> None:
    """Run the whole job on generated slides, with real models."""
    from icl_eval.experiment.demo import DEMO_MODEL, demo_dataset
    from icl_eval.experiment.runner import evaluate

    log.info("Drawing synthetic slides and reports in %s.", out / "data")
    data = demo_dataset(out / "data")
    result = evaluate(data, model=DEMO_MODEL, k=[0, 1, 3], select=["nearest", "random"], out=out)
    _finish(result)


@commands.command()
def run(
    reports: Annotated[
        Path, typer.Argument(help="The reports, or an experiment's .yaml file of these options.")
    ],
    slides: shared.Slides = None,
    features: shared.Features = None,
    out: Annotated[Path | None, option("RUN", "The run folder. Run again to resume it.")] = None,
    model: Annotated[list[str] | None, option("M", f"{shared.MODEL_HELP} Repeatable.")] = None,
    k: Annotated[list[str] | None, option("0,1,3,5", "Numbers of examples.", "--k")] = None,
    select: Annotated[
        list[str] | None, option("NAME", "nearest (default), random or diverse. Repeatable.")
    ] = None,
    prompt: Annotated[
        list[str] | None, option("NAME", "A shipped template or a .jinja file. Repeatable.")
    ] = None,
    context: Annotated[
        list[str] | None, option("guideline,feedback", "Arms with these notes added. Repeatable.")
    ] = None,
    context_model: Annotated[
        str | None, option("M", "Writes the notes. Default: each model, or its base.")
    ] = None,
    decode: Annotated[
        list[str] | None, option("consensus", "Arms that keep the best of a candidate an example.")
    ] = None,
    predictions: Annotated[
        list[Path] | None, option("FILE", "Another system's reports, as one more arm. Repeatable.")
    ] = None,
    exclude: Annotated[
        Literal["patient", "hospital", "self"] | None,
        typer.Option(help="What examples may not share with the query. Default: patient."),
    ] = None,
    queries: Annotated[
        Literal["test", "val"] | None, typer.Option(help="The split to report on. Default: test.")
    ] = None,
    splits: shared.Splits = None,
    limit: Annotated[int | None, option("N", "Only the first N queries.")] = None,
    unseen_only: Annotated[
        bool | None, flag("--unseen-only", "Skip queries whose patient a checkpoint trained on.")
    ] = None,
    seed: shared.Seed = None,
    retrieve_by: Annotated[
        Literal["features", "tokens"] | None,
        typer.Option(help="Pooled features (default), or a PathGenIC checkpoint's tokens."),
    ] = None,
    index: shared.Index = None,
    encoder: shared.Encoder = None,
    mpp: shared.Mpp = None,
    view: shared.View = None,
    view_size: shared.ViewSize = None,
    view_count: shared.ViewCount = None,
    example_words: shared.ExampleWords = None,
    max_new_tokens: shared.MaxNewTokens = None,
    dtype: shared.Dtype = None,
    device: shared.Device = None,
    trust_remote_code: shared.TrustRemoteCode = None,
    text_only: shared.TextOnly = None,
    base_url: shared.BaseUrl = None,
    concurrency: Annotated[int | None, option("N", "Server requests at once. Default: 8.")] = None,
    timeout: shared.Timeout = None,
    dry_run: Annotated[
        bool | None, flag("--dry-run", "Count requests and tokens; send none.")
    ] = None,
    protocol: scoring.ProtocolOption = None,
    metrics: scoring.MetricsOption = None,
    length: scoring.LengthOption = None,
    vocabulary: scoring.VocabularyOption = None,
    ner: scoring.NerOption = None,
    label: Annotated[str | None, option("COLUMN", "Also score this slide-level label.")] = None,
    labels: shared.Labels = None,
) -> None:
    """Retrieve examples, generate a report for each k, and score every arm."""
    overrides = given(locals(), "reports", "dry_run")
    from icl_eval.experiment import dry_run as planning
    from icl_eval.experiment.description import describe_experiment
    from icl_eval.experiment.runner import evaluate

    experiment = describe_experiment(reports, **overrides)
    if dry_run:
        workloads = planning.dry_run(experiment.dataset(), **experiment.arguments())
        _print("\n".join(map(str, workloads)) or "No --model was given, so there are no requests.")
        return
    if experiment.out is None:
        raise InputError("Give --out, a folder for the results.")
    _finish(evaluate(experiment.dataset(), **experiment.arguments()))


@commands.command()
def prompts(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    out: Annotated[Path, option("FILE.jsonl", "A line for each arm and query.")],
) -> None:
    """Write the exact messages of a run's model arms, in transformers' chat format."""
    from icl_eval.experiment.export import export_prompts

    _print(f"Wrote {count(len(export_prompts(run, out=out)), 'prompt')} to {out}.")


def _finish(result: "Result") -> None:
    from icl_eval.report.labels import print_label_scores
    from icl_eval.report.terminal import print_scores

    if not processes().is_main:
        return
    print_scores(result.scores)
    if result.labels is not None:
        print_label_scores(result.labels)
    log.info("Results are in %s; open its report.html.", result.folder)
    if result.failures:
        failed = count(len({failure.id for failure in result.failures}), "case")
        log.error("%s failed; failures.jsonl has the reasons. Running again retries them.", failed)
        raise typer.Exit(SOME_FAILED)


def _print(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))))
