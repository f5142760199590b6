"""Write the tables of docs/results.md: the model-free arms of each track, and any more rows.

    python experiments/tcga/results.py --patients CHECKPOINT --hospitals RUN --hospitals RUN:ARM

A checkpoint is run on its track. A run is scored again, so every row has today's metrics.
"""

import argparse
import logging
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import icl_eval
from icl_eval.benchmark.tracks import TRACKS
from icl_eval.data.arm import Arm
from icl_eval.metrics.results.schema import ArmScores
from icl_eval.metrics.statistics.bootstrap import Difference, Estimate
from icl_eval.models.checkpoint import MANIFEST
from icl_eval.runs.sources import split_source

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "results.md"
METRICS = {"bleu4": "BLEU-4", "clinical": "`clinical`"}
ABLATIONS = ("k0", "random", "plain")  # Kinds of comparison.
SAME_IN_EVERY_RUN = ("exclude", "fields", "pool")
SHOWN_IF_CHANGED = ("retrieve_by", "example_words", "max_new_tokens", "seed")


class Row(NamedTuple):
    source: str  # RUN:ARM.
    scores: ArmScores
    command: str


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for track in TRACKS:
        parser.add_argument(f"--{track}", action="append", default=[], metavar="CHECKPOINT|RUN")
    parser.add_argument("--page", type=Path, default=PAGE)
    arguments = parser.parse_args()
    page = arguments.page.read_text(encoding="utf-8")
    for track in TRACKS:
        start = page.index(f"<!-- {track} -->")
        lines = [f"<!-- {track} -->", "", *section(track, getattr(arguments, track)), "", ""]
        page = page[:start] + "\n".join(lines) + page[page.index("<!-- end -->", start) :]
    arguments.page.write_text(page, encoding="utf-8")


def section(track: str, more: Sequence[str]) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        base = icl_eval.run_experiment(HERE / f"{track}.yaml", out=folder)
        own = [Row(f"{folder}:{r.arm.name}", r, "icl-eval benchmark") for r in base.scores.arms]
        added = [row for source in more for row in more_rows(track, source, base)]
        titles = ["Right cancer type", *METRICS.values()]
        yield from heading("Arm", "Kind", "Cases", *titles, "Command")
        for _, scores, command in sorted([*own, *added], key=is_control):
            cells = [
                shown(scores.audit.same_category, "{:.0%}"),
                *(shown(scores.metrics.get(key), "{:.3f}") for key in METRICS),
            ]
            yield line(f"`{scores.arm.name}`", scores.arm.kind, scores.n, *cells, f"`{command}`")
        rivals = [row for row in own if not is_control(row)]
        best = {key: max(rivals, key=lambda row: row.scores.metrics[key].value) for key in METRICS}
        if models := [row for row in added if not is_control(row)]:
            yield from ("", "Each model against the best model-free arm:", "")
            yield from against(best, models, base.scores["copy-nearest"])
        if ablations := [each for source in more for each in ablation_lines(source)]:
            yield from ("", "What examples and notes add:", "")
            yield from (*heading("Arm", "Against", *METRICS.values()), *ablations)
        yield from ("", f"Signature: `{base.scores.signature}`")


def more_rows(track: str, source: str, base: icl_eval.Result) -> Iterator[Row]:
    folder, _ = split_source(source)
    if (folder / MANIFEST).is_file():
        out = HERE / "runs" / f"{track}-{folder.name}"
        icl_eval.run_experiment(HERE / f"{track}.yaml", model=folder, out=out)
        folder, source = out, str(out)
    config = icl_eval.load_run(folder).config
    if set(config.query_ids) != set(base.config.query_ids) or any(
        config.settings.get(name) != base.config.settings.get(name) for name in SAME_IN_EVERY_RUN
    ):
        raise icl_eval.InputError(f"{folder} is not a run of {track}.yaml on all its test cases.")
    changed = [n for n in SHOWN_IF_CHANGED if config.settings[n] != base.config.settings[n]]
    for scores in icl_eval.score_file(source).arms:
        if (arm := scores.arm).model:
            checkpoint = config.models[arm.model].checkpoint
            options = {
                "model": os.path.relpath(checkpoint, HERE.parents[1]) if checkpoint else arm.model,
                "k": arm.k,
                "select": arm.selector,
                "context": ",".join(arm.context),
                **{n: getattr(arm, n) for n in ("prompt", "decode", "order", "control")},
                "pool-size": arm.pool_size,
                "temperature": arm.temperature or None,
                **{name.replace("_", "-"): config.settings[name] for name in changed},
                "repeats": scores.repeats if scores.repeats > 1 else None,
            }
            usual = (None, "", "default", "greedy", "nearest")
            given = [w for n, v in options.items() if v not in usual for w in (f"--{n}", str(v))]
            command = shlex.join(["icl-eval", "run", f"experiments/tcga/{track}.yaml", *given])
            short = scores.model_copy(update={"arm": replace(arm, name=short_name(arm))})
            yield Row(f"{folder}:{arm.name}", short, command)


def against(rivals: Mapping[str, Row], rows: Sequence[Row], nearest: ArmScores) -> Iterator[str]:
    """Holm's correction is over `rows`."""
    titles = [f"{METRICS[key]} minus `{rival.scores.arm.name}`'s" for key, rival in rivals.items()]
    yield from heading("Arm", *titles, "Times `copy-nearest`'s")
    paired = {
        key: icl_eval.compare(rival.source, *(row.source for row in rows), metrics=[key])
        for key, rival in rivals.items()
    }
    for place, (_, scores, _) in enumerate(rows):
        tests = [tested(each.comparisons[place].metrics[key]) for key, each in paired.items()]
        ratios = [f"{scores.metrics[k].value / nearest.metrics[k].value:.2f}" for k in METRICS]
        yield line(f"`{scores.arm.name}`", *tests, " and ".join(ratios))


def ablation_lines(source: str) -> Iterator[str]:
    """The run's own tests, each corrected with the others that ask the same of that model."""
    if (Path(source) / MANIFEST).is_file():
        return
    scores = icl_eval.score_file(source)
    for one in (one for one in scores.comparisons if one.kind in ABLATIONS):
        names = (f"`{short_name(scores[name].arm)}`" for name in (one.arm, one.baseline))
        yield line(*names, *(tested(one.metrics[key]) for key in METRICS))


def short_name(arm: Arm) -> str:
    """The command has the model's path."""
    return arm.name.replace(arm.model, Path(arm.model).name) if arm.model else arm.name


def tested(test: Difference) -> str:
    p = "" if test.p is None else ", p < 0.001" if test.p < 0.001 else f", p = {test.p:.3f}"
    return shown(test, "{:+.3f}") + p


def is_control(row: Row) -> bool:
    return row.scores.arm.kind == "control"


def shown(score: Estimate | Difference | None, form: str) -> str:
    if score is None:
        return ""
    value = form.format(score.value if isinstance(score, Estimate) else score.difference)
    if score.low is None:
        return value
    return f"{value} ({form.format(score.low)} to {form.format(score.high)})"


def heading(*titles: str) -> list[str]:
    return [line(*titles), "|---" * len(titles) + "|"]


def line(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    try:
        main()
    except icl_eval.InputError as error:
        raise SystemExit(f"Error: {error}") from error
