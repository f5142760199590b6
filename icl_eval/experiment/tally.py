"""Turns a plan and its saved answers into rows, and says what a reader must know about them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.asking import Unasked
from icl_eval.backbones.protocol import Generation
from icl_eval.data.prediction import Prediction
from icl_eval.experiment.arms import Arm
from icl_eval.experiment.plan import Plan
from icl_eval.experiment.rows import FailedCase, make_row
from icl_eval.experiment.sweep import Task
from icl_eval.methods.model_free import model_free_arms
from icl_eval.support.errors import count, some

MOSTLY = 0.9
Slot = tuple[Arm, str]  # An arm and a query's id.


def baseline_rows(plan: Plan) -> Iterator[Prediction]:
    exclude, queries = plan.settings.exclude, plan.cohort.queries
    arms = model_free_arms(plan.retriever, words=plan.scorer.lengths[0])
    for arm, choices in arms.items():
        for query, (text, examples) in zip(queries, choices, strict=True):
            yield make_row(arm, query, text, examples, kind="model-free", exclude=exclude)
    for arm, texts in plan.imported.arms.items():
        name = f"imported/{arm}" if arm in arms else arm
        leaks = plan.imported.exclusions.get(arm)
        yield from (make_row(name, q, texts[q.id], exclude=leaks) for q in queries)


def saved_rows(plan: Plan, answers: AnswerLog) -> dict[Slot, Prediction]:
    rows = {}
    for model in dict.fromkeys(arm.model for arm in plan.arms):
        sweep = plan.sweep(model, answers, rehearse=True)
        tasks = sweep.with_notes([task for task in plan.tasks if task.arm.model == model])
        for task, answer in sweep.run(tasks):
            if isinstance(answer, Generation) and not isinstance(answer, Unasked):
                rows[task.arm, task.query.id] = model_row(plan, task, answer)
    return rows


def model_row(plan: Plan, task: Task, answer: Generation) -> Prediction:
    return make_row(
        plan.arms[task.arm],
        task.query,
        answer.text,
        task.examples,
        kind="model",
        model=task.arm.model,
        k=task.arm.k,
        selector=task.arm.selector,
        prompt=task.arm.prompt,
        visual_mode=plan.roster.records[task.arm.model].visual_mode,
        exclude=plan.settings.exclude,
        finish=answer.finish,
        prompt_tokens=answer.prompt_tokens,
        output_tokens=answer.output_tokens,
        answer=answer.id,
    )


def is_report(plan: Plan, row: Prediction) -> bool:
    """A classifier's rows hold a class, which no text metric may score."""
    return row.model is None or plan.roster.records[row.model].label is None


def finished_arms(
    plan: Plan, saved: Mapping[Slot, Prediction], failures: Mapping[Slot, str]
) -> tuple[list[Prediction], list[str]]:
    """The rows to score, arm by arm, and notes on them."""
    rows: list[Prediction] = []
    notes, unfinished = [], list(plan.lost_arms)
    for arm, name in plan.arms.items():
        slots = [(arm, query.id) for query in plan.cohort.queries]
        own = [saved[slot] for slot in slots if slot in saved]
        # Arms are scored on the cases that all finished, so an old failure must not shrink them.
        crippled = arm not in plan.requested and len(own) < MOSTLY * len(slots)
        if crippled or any(slot not in saved and slot not in failures for slot in slots):
            unfinished.append(name)
            continue
        rows += own
        if short := [len(row.examples) for row in own if len(row.examples) < arm.k]:
            notes.append(
                f"{name}: {len(short)} of {len(own)} prompts were over the model's context and "
                f"lost examples (down to {min(short)}). A lower --example-words makes room."
            )
    for name, record in plan.roster.config().items():
        if "decoding" in record["details"]:
            notes.append(f"{name} was {record['details']['decoding']}.")
    if unfinished:
        notes.append(
            f"Left out, being unfinished or out of date: {some(unfinished)}. Their answers stay "
            "in answers/; run with their --model, --k and other options to complete them."
        )
    return rows, notes


def failed_cases(plan: Plan, failures: Mapping[Slot, str]) -> list[FailedCase]:
    return [
        FailedCase(id=id_, arm=plan.arms[arm], reason=reason)
        for (arm, id_), reason in failures.items()
        if arm in plan.arms
    ]


def failure_notes(plan: Plan, failed: Sequence[FailedCase]) -> list[str]:
    asked = {case.id for case in plan.data.split(plan.settings.queries)[: plan.settings.limit]}
    groups: dict[str, list[FailedCase]] = defaultdict(list)
    for failure in failed:
        fate = "went unscored" if failure.id in asked else "left the pool"
        groups[f"in {failure.arm} and went unscored" if failure.arm else f"and {fate}"].append(
            failure
        )
    return [
        f"{count(len(own), 'case')} failed {fate}; see failures.jsonl. {own[0].id}: {own[0].reason}"
        for fate, own in groups.items()
    ]


def case_records(plan: Plan, rows: Sequence[Prediction]) -> Iterator[dict[str, Any]]:
    """The lines of cases.jsonl: every query, and every example shown."""
    shown = {id_ for row in rows for id_ in (row.id, *row.examples)}
    for case in plan.data.cases:
        if case.id in shown:
            yield {
                "id": case.id,
                "report": case.report,
                "hospital": case.hospital,
                "category": case.category,
                "views": [view.name for view in plan.cohort.views.get(case.id, ())],
            }
