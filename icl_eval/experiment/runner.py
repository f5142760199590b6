"""The main job: retrieve, generate and score every arm, resuming whatever is already done."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.loading import ModelSpec, ModelSpecs
from icl_eval.backbones.protocol import Failure
from icl_eval.data.dataset import Dataset
from icl_eval.data.prediction import Prediction
from icl_eval.experiment import tally
from icl_eval.experiment.folder import RunFolder, claim
from icl_eval.experiment.history import History
from icl_eval.experiment.plan import Plan, make_plan
from icl_eval.experiment.result import Result
from icl_eval.experiment.rows import FailedCase
from icl_eval.experiment.settings import Settings
from icl_eval.experiment.sweep import Task
from icl_eval.experiment.tally import Slot
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.report.page.write import write_report
from icl_eval.support.documents import validated
from icl_eval.support.files import StrPath
from icl_eval.support.processes import processes
from icl_eval.support.progress import progress

log = logging.getLogger(__name__)


def evaluate(
    data: Dataset,
    *,
    model: ModelSpecs = None,
    out: StrPath | None = None,
    context_model: ModelSpec | None = None,
    **settings: Any,
) -> Result:
    """Run the model-free arms and each model's arms on `data`, and score them.

    `settings` are the options of `icl-eval run` (see `Settings`). With `out`, results are saved as
    they arrive, and calling again does only what is missing.
    """
    checked = validated(Settings, settings, "Settings")
    is_main = processes().is_main
    with claim(out) as folder:
        history = History.of(folder)
        plan = make_plan(
            data, model, checked, history, context_model=context_model, views=folder.views
        )
        answers = AnswerLog(folder.answers)
        baselines = list(tally.baseline_rows(plan)) if is_main else []
        saved = tally.saved_rows(plan, answers)
        failures = {s: why for s, why in history.failures.items() if s[0] not in plan.requested}
        missing = [
            task
            for task in plan.tasks
            if task.arm in plan.requested and (task.arm, task.query.id) not in saved
        ]
        processes().wait()  # Every process has read the folder before any writes to it.
        if missing:
            if is_main:
                _write_rows(plan, folder, [*baselines, *saved.values()], failures)
            failures |= dict(processes().gather(_generate(plan, missing, answers, folder)))
            if is_main:
                answers.reload()
                saved = tally.saved_rows(plan, answers)
        elif plan.requested:
            log.info("Every answer is already saved, so no model is called.")
        results = [_finish(plan, folder, baselines, saved, failures)] if is_main else []
        result = processes().gather(results)[0]
        if is_main and out is not None:
            write_report(folder.path)
    return result if out is not None else replace(result, folder=None)


def _generate(
    plan: Plan, missing: Sequence[Task], answers: AnswerLog, folder: RunFolder
) -> list[tuple[Slot, str]]:
    """Answer this process's share of what is missing, and return what failed."""
    failures = []
    for model in plan.roster.swept:
        sweep = plan.sweep(model.name, answers, rehearse=False)
        try:
            tasks = sweep.with_notes([task for task in missing if task.arm.model == model.name])
            plan.roster.close(keep=model)
            # A query's arms stay on one process, where their prompts can share work.
            mine = set(processes().share(list(dict.fromkeys(task.query.id for task in tasks))))
            tasks = [task for task in tasks if task.query.id in mine]
            with progress(model.name, len(tasks)) as advance:
                for task, result in sweep.run(tasks):
                    row: Prediction | FailedCase
                    if isinstance(result, Failure):
                        failures.append(((task.arm, task.query.id), result.reason))
                        row = FailedCase(
                            id=task.query.id, arm=plan.arms[task.arm], reason=result.reason
                        )
                    else:
                        row = tally.model_row(plan, task, result)
                    if processes().is_main and (
                        isinstance(row, FailedCase) or tally.is_report(plan, row)
                    ):
                        folder.append(row)
                    advance(1)
        finally:
            plan.roster.close()
    return failures


def _write_rows(
    plan: Plan, folder: RunFolder, rows: Sequence[Prediction], failures: Mapping[Slot, str]
) -> list[FailedCase]:
    failed = [FailedCase(id=id_, arm=None, reason=why) for id_, why in plan.cohort.failures.items()]
    failed += tally.failed_cases(plan, failures)
    folder.write_config(plan.config())
    folder.write_rows([row for row in rows if tally.is_report(plan, row)], failed)
    return failed


def _finish(
    plan: Plan,
    folder: RunFolder,
    baselines: Sequence[Prediction],
    saved: Mapping[Slot, Prediction],
    failures: Mapping[Slot, str],
) -> Result:
    rows, notes = tally.finished_arms(plan, saved, failures)
    reports = [*baselines, *(row for row in rows if tally.is_report(plan, row))]
    failed = _write_rows(plan, folder, reports, failures)
    scores = score_arms(reports, plan.scorer)
    notes = [*plan.cohort.notes, *tally.failure_notes(plan, failed), *notes, *scores.notes]
    notes += plan.labelling.notes() if plan.labelling else []
    scores = replace(scores, notes=tuple(notes))
    labels = None
    if plan.labelling is not None:
        classes = [row for row in rows if not tally.is_report(plan, row)]
        answers = plan.labelling.answers(plan.retriever, reports, classes)
        labels = plan.labelling.score(answers, plan.cohort.queries, plan.settings.seed)
        labels = replace(labels, warning=scores.warning)
        folder.write_labels(answers, plan.labelling.labels)
    folder.write_scores(scores, labels, tally.case_records(plan, reports))
    return Result(
        folder=folder.path,
        scores=scores,
        labels=labels,
        predictions=tuple(reports),
        failures=tuple(failed),
    )
