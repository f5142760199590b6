"""Gathers a plan's rows into what its folder stores, and says what a reader must know of them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from icl_eval.data.arm import Arm
from icl_eval.data.prediction import FailedCase, Prediction
from icl_eval.experiment.kept_arms import KeptArms
from icl_eval.experiment.plan import Plan
from icl_eval.experiment.rows import Row, baseline_rows, case_record, make_row
from icl_eval.metrics.results.schema import FORMAT_VERSION
from icl_eval.plugins import name_of
from icl_eval.runs.schema import ArmRecord, Rows, RunConfig
from icl_eval.support.errors import count, some
from icl_eval.support.garbage import collecting_seldom

RECORDED_PACKAGES = ("icl-eval", "torch", "transformers", "faiss-cpu", "numpy", "openslide-python")


@collecting_seldom()
def rows_without_models(plan: Plan) -> list[Row]:
    """Those of the model-free arms, the controls, other systems, and the folder's earlier arms."""
    methods, repeats, pools = plan.materials.methods, plan.settings.repeats or 1, plan.pools
    rows: list[Row] = [
        FailedCase(id=i, arm=None, reason=r) for i, r in plan.cohort.failures.items()
    ]
    for arm in plan.baselines:
        rows += baseline_rows(plan.arms[arm], pools, methods, plan.scorer, repeats)
    queries = {query.id: query for query in plan.cohort.queries}
    for arm, texts in plan.imported.arms.items():
        rows += [
            make_row(plan.arms[arm], queries[id_], text, (), pools, repeat=repeat)
            for (id_, repeat), text in texts.items()
            if id_ in queries
        ]
    for arm, own in plan.kept.rows.items():
        rows += [replace(row, axes=plan.arms[arm]) for row in own]
        failed = (each for each in plan.kept.failures.get(arm, ()) if each.id in queries)
        rows += [replace(each, arm=plan.arms[arm].name) for each in failed]
    return rows


def rows_until_replaced(plan: Plan, arms: Collection[Arm]) -> list[Prediction]:
    """The earlier rows of arms that are asked afresh, so that an interrupt does not lose them."""
    features = list(plan.pools.vectors)
    earlier = KeptArms.unasked(plan.earlier, plan.arms.keys() - set(arms), features)
    fresh = earlier.up_to_date(plan.present).rows
    return [replace(row, axes=plan.arms[arm]) for arm in arms for row in fresh.get(arm, ())]


def rows_lost(plan: Plan, rows: Rows) -> Iterator[Prediction]:
    """The folder's earlier rows for which these have none."""
    slots = {(row.axes, row.id, row.repeat) for row in rows.predictions}
    texts = {(row.model, row.k, row.id, row.prediction) for row in rows.predictions}
    remade = set(plan.baselines)
    for row in plan.earlier.rows.predictions:
        is_there = (row.axes, row.id, row.repeat) in slots or row.axes in remade
        if not is_there and (row.model, row.k, row.id, row.prediction) not in texts:
            yield row


def gather(plan: Plan, rows: Sequence[Row]) -> tuple[Rows, list[Prediction]]:
    """In the table's order; and apart, the classifiers' rows, which no text metric may score."""
    arms = {arm.name: place for place, arm in enumerate(plan.arms)}
    queries = {query.id: place for place, query in enumerate(plan.cohort.queries)}
    failures = [row for row in rows if isinstance(row, FailedCase)]
    failures.sort(key=lambda f: (-1, 0) if f.arm is None else (arms[f.arm], queries[f.id]))
    written = [row for row in rows if isinstance(row, Prediction)]
    written.sort(key=lambda row: (arms[row.arm], row.repeat, queries[row.id]))
    config = _config(plan, {row.arm for row in rows})
    classifiers = {name for name, record in config.models.items() if record.label}
    reports = tuple(row for row in written if row.model not in classifiers)
    # While a run is going, its cases are those that it may yet show.
    shown = {id_ for row in reports for id_ in (row.id, row.shown_slide, *row.examples)}
    shown |= {case.id for job in plan.jobs for case in job.cases_shown()}
    cases = {
        case.id: case for case in (*plan.cohort.pool, *plan.cohort.queries) if case.id in shown
    }
    stored = Rows(
        config=config,
        predictions=reports,
        failures=tuple(dict.fromkeys(failures)),
        cases={id_: case_record(case, plan.cohort, plan.materials) for id_, case in cases.items()},
    )
    noted = config.model_copy(update={"notes": list(_notes(plan, stored))})
    return replace(stored, config=noted), [row for row in written if row.model in classifiers]


def _notes(plan: Plan, rows: Rows) -> Iterator[str]:
    yield from plan.cohort.notes
    yield from _on_failures(plan, rows.failures)
    sizes = defaultdict(list)
    for row in (row for row in rows.predictions if row.k and row.axes.decode == "greedy"):
        sizes[row.axes].append(len(row.examples))
    for arm, own in sizes.items():
        if short := [size for size in own if size < (arm.k or 0)]:
            yield (
                f"{arm.name}: {len(short)} of {len(own)} prompts were over the model's context and "
                f"lost examples (down to {min(short)}). A lower --example-words makes room."
            )
    for name, record in rows.config.models.items():
        if "decoding" in record.details:
            yield f"{name} was {record.details['decoding']}."
        yield from filter(None, map(record.details.get, ("prompt_check", "image_check")))
    greedy = [model.name for model in plan.models.tested if not model.samples]
    if greedy and any(plan.settings.temperature):
        yield f"--temperature does not reach {some(greedy)}, which cannot be given one."
    yield from plan.labelling.notes() if plan.labelling else ()
    if names := some(arm.name for arm in plan.kept.left_out):
        yield (
            f"Left out, being unfinished or out of date: {names}. "
            "Any rows that they had are in left-out.jsonl; run with their --model, --k and other "
            "options to complete them."
        )


def _on_failures(plan: Plan, failures: Sequence[FailedCase]) -> Iterator[str]:
    groups: dict[str, list[FailedCase]] = defaultdict(list)
    for failure in failures:
        if failure.arm:
            groups[f"in {failure.arm} and went unscored"].append(failure)
        else:
            was_query = failure.id in plan.cohort.asked
            groups["and went unscored" if was_query else "and left the pool"].append(failure)
    for fate, own in groups.items():
        first = f"{own[0].id}: {own[0].reason}"
        yield f"{count(len(own), 'case')} failed {fate}; see failures.jsonl. {first}"


def _config(plan: Plan, with_rows: set[str | None]) -> RunConfig:
    earlier, settings = plan.earlier, plan.settings
    recipe = settings.recipe().model_dump(mode="json")
    requested = {name: as_stored(value) for name, value in settings} | {
        "model": [model.name for model in plan.models.tested],
        "encoder": settings.encoder and recipe["tiles"]["encoder"],
        "predictions": list(map(str, plan.imported.paths)),
    }
    templates = {name: template.origin for name, template in plan.materials.templates.items()}
    kept = plan.kept
    bases = {**kept.bases, **{arm: {"file": str(at)} for arm, at in plan.imported.files.items()}}
    return RunConfig(
        format_version=FORMAT_VERSION,
        **plan.data.described(),
        **requested,
        query_ids=[query.id for query in plan.cohort.queries],
        recipe=recipe,
        feature_origin=dict(plan.cohort.origin),
        models=plan.models.records(plan.materials, earlier.models),
        templates=earlier.config.templates | templates,
        arms=[
            ArmRecord(axes=arm, basis=dict(bases[arm]) if arm in bases else plan.present.basis(arm))
            for arm in plan.arms
            if arm.model or arm.name in with_rows
        ],
        left_out=list(kept.left_out),
        versions={package: version(package) for package in RECORDED_PACKAGES},
    )


def as_stored(value: Any) -> Any:
    """As YAML holds it. A user's own object is given by where to import it from, if anywhere."""
    if isinstance(value, tuple | list):
        return list(map(as_stored, value))
    if isinstance(value, dict):
        return {name: as_stored(each) for name, each in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "__fspath__"):
        return str(value)
    module, name = (getattr(value, each, "<") for each in ("__module__", "__qualname__"))
    return (
        name_of(value) if module == "__main__" or "<" in f"{module}{name}" else f"{module}:{name}"
    )
