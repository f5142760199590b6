"""The main job: retrieve, generate and score every arm, resuming whatever is already done."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from icl_eval.backbones.loading import ModelSpecs
from icl_eval.backbones.protocol import Failure, Generation
from icl_eval.data.dataset import Dataset
from icl_eval.data.prediction import Prediction
from icl_eval.experiment.answers import AnswerLog
from icl_eval.experiment.arms import Arm
from icl_eval.experiment.folder import RunFolder, claim
from icl_eval.experiment.history import History
from icl_eval.experiment.plan import Plan, make_plan
from icl_eval.experiment.result import Result
from icl_eval.experiment.rows import FailedCase, make_row
from icl_eval.experiment.settings import Settings
from icl_eval.experiment.sweep import Task
from icl_eval.methods.model_free import model_free_arms
from icl_eval.metrics.scores import score_arms
from icl_eval.support.documents import validated
from icl_eval.support.errors import count, some
from icl_eval.support.files import StrPath
from icl_eval.support.processes import processes
from icl_eval.support.progress import progress

Slot = tuple[Arm, str]  # An arm and a query's id.
log = logging.getLogger(__name__)


def evaluate(
    data: Dataset, *, model: ModelSpecs = None, out: StrPath | None = None, **settings: Any
) -> Result:
    """Run the model-free arms and each model's arms on `data`, and score them.

    `settings` are the options of `icl-eval run` (see `Settings`). With `out`, results are saved as
    they arrive, and calling again does only what is missing.
    """
    checked = validated(Settings, settings, "Settings")
    with claim(out) as folder:
        history = History.of(folder)
        plan = make_plan(data, model, checked, history, folder.views)
        answers = AnswerLog(folder.answers)
        is_main = processes().is_main
        case_failures = [
            FailedCase(id=id_, arm=None, reason=reason)
            for id_, reason in plan.cohort.failures.items()
        ]
        baselines = list(_baseline_rows(plan)) if is_main else []
        saved = _saved_rows(plan, answers)
        kept = {
            slot: why for slot, why in history.failures.items() if slot[0] not in plan.requested
        }
        processes().gather([])  # Every process has read the folder before any writes to it.
        if is_main:
            folder.write_config(plan.config())
            folder.write_rows([*baselines, *saved.values()], case_failures + _failed(plan, kept))

        failures = kept | dict(processes().gather(_generate(plan, answers, saved, folder)))
        results = []
        if is_main:
            answers.reload()
            rows, notes = _model_rows(plan, _saved_rows(plan, answers), failures)
            failed = case_failures + _failed(plan, failures)
            folder.write_config(plan.config())
            folder.write_rows([*baselines, *rows], failed)
            scores = score_arms([*baselines, *rows], plan.scorer)
            notes = [*plan.cohort.notes, *_failure_notes(failed), *notes, *scores.notes]
            scores = replace(scores, notes=tuple(notes))
            folder.write_scores(scores)
            results.append(
                Result(
                    folder=None if out is None else Path(out),
                    scores=scores,
                    predictions=(*baselines, *rows),
                    failures=tuple(failed),
                )
            )
        return processes().gather(results)[0]


def _generate(
    plan: Plan, answers: AnswerLog, saved: Mapping[Slot, Prediction], folder: RunFolder
) -> list[tuple[Slot, str]]:
    """Answer this process's share of what is missing, and return what failed."""
    failures = []
    for model in plan.models:
        missing = [
            task
            for task in plan.tasks
            if task.arm.model == model.name
            and task.arm in plan.requested
            and (task.arm, task.query.id) not in saved
        ]
        if not missing:
            log.info("%s: every answer is already saved.", model.name)
        # A query's arms stay on one process, where their prompts can share work.
        mine = set(processes().share(list(dict.fromkeys(task.query.id for task in missing))))
        tasks = [task for task in missing if task.query.id in mine]
        try:
            with progress(model.name, len(tasks)) as advance:
                for task, result in plan.sweep(model.name, answers).run(model, tasks):
                    row: Prediction | FailedCase
                    if isinstance(result, Failure):
                        failures.append(((task.arm, task.query.id), result.reason))
                        (row,) = _failed(plan, dict(failures[-1:]))
                    else:
                        row = _model_row(plan, task, result)
                    if processes().is_main:
                        folder.append(row)
                    advance(1)
        finally:
            model.close()
    return failures


def _baseline_rows(plan: Plan) -> Iterator[Prediction]:
    exclude, queries = plan.settings.exclude, plan.cohort.queries
    arms = model_free_arms(plan.retriever, words=plan.scorer.words)
    for arm, choices in arms.items():
        for query, (text, examples) in zip(queries, choices, strict=True):
            yield make_row(arm, query, text, examples, kind="model-free", exclude=exclude)
    for arm, texts in plan.imported.items():
        name = f"imported/{arm}" if arm in arms else arm
        yield from (make_row(name, query, texts[query.id]) for query in queries)


def _saved_rows(plan: Plan, answers: AnswerLog) -> dict[Slot, Prediction]:
    sweeps = {name: plan.sweep(name, answers) for name in plan.model_records}
    found = (sweeps[task.arm.model].look_up(task) for task in plan.tasks)
    return {
        (task.arm, task.query.id): _model_row(plan, task, answer)
        for task, answer in found
        if isinstance(answer, Generation)
    }


def _model_row(plan: Plan, task: Task, answer: Generation) -> Prediction:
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
        visual_mode=plan.visual_mode(task.arm.model),
        exclude=plan.settings.exclude,
        finish=answer.finish,
        prompt_tokens=answer.prompt_tokens,
        output_tokens=answer.output_tokens,
        answer=answer.id,
    )


def _model_rows(
    plan: Plan, saved: Mapping[Slot, Prediction], failures: Mapping[Slot, str]
) -> tuple[list[Prediction], list[str]]:
    """The rows to score, arm by arm, and what a reader must know about them."""
    rows: list[Prediction] = []
    notes, unfinished = [], []
    for arm, name in plan.arms.items():
        slots = [(arm, query.id) for query in plan.cohort.queries]
        if any(slot not in saved and slot not in failures for slot in slots):
            unfinished.append(name)
            continue
        own = [saved[slot] for slot in slots if slot in saved]
        rows += own
        if short := [len(row.examples) for row in own if len(row.examples) < arm.k]:
            notes.append(
                f"{name}: {len(short)} of {len(own)} prompts were over the model's context and "
                f"lost examples (down to {min(short)}). A lower --example-words makes room."
            )
    if unfinished:
        notes.append(
            f"Left out, being unfinished or out of date: {some(unfinished)}. Their answers are "
            "kept; run with their --model, --k, --select and --prompt to bring them back."
        )
    return rows, notes


def _failed(plan: Plan, failures: Mapping[Slot, str]) -> list[FailedCase]:
    return [
        FailedCase(id=id_, arm=plan.arms[arm], reason=reason)
        for (arm, id_), reason in failures.items()
        if arm in plan.arms
    ]


def _failure_notes(failed: Sequence[FailedCase]) -> list[str]:
    by_arm = Counter(failure.arm for failure in failed)
    first = {failure.arm: failure for failure in reversed(failed)}
    return [
        f"{count(times, 'case')} failed{f' in {arm}' if arm else ''} and went unscored; see "
        f"failures.jsonl. {first[arm].id}: {first[arm].reason}"
        for arm, times in by_arm.items()
    ]
