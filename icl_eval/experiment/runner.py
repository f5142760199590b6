"""The main job: retrieve, generate and score every arm, resuming whatever is already done."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from icl_eval.backbones.loading import ModelSpec, ModelSpecs
from icl_eval.data.dataset import Dataset
from icl_eval.data.prediction import FailedCase
from icl_eval.experiment.generation import ModelRows
from icl_eval.experiment.inputs import Inputs
from icl_eval.experiment.plan import Plan, make_plan
from icl_eval.experiment.receipt import Receipt
from icl_eval.experiment.records import gather, rows_lost, rows_until_replaced, rows_without_models
from icl_eval.experiment.resuming import Earlier
from icl_eval.experiment.retrieval_quality import retrieval_quality
from icl_eval.experiment.rows import Row
from icl_eval.metrics.results.scoring import score_arms
from icl_eval.report.page.write import write_page
from icl_eval.report.result import Result
from icl_eval.runs.folder import claim
from icl_eval.support.files import StrPath
from icl_eval.support.garbage import collecting_seldom
from icl_eval.support.processes import processes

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
    with claim(out) as folder:
        inputs = Inputs.of(data, model, context_model, settings, Earlier.of(folder))
        receipt = Receipt(inputs) if out is not None and processes().is_main else None
        if receipt and (finished := receipt.finished()):
            log.info("Nothing has changed since this run finished, so no model is called.")
            return Result.of(finished)
        plan = make_plan(inputs, views=folder.views)
        if receipt:
            receipt.begin(plan)
        rows = rows_without_models(plan) if processes().is_main else []
        rows += _generate(plan, rows)
        results = [_finish(plan, rows, receipt)] if processes().is_main else []
        return processes().gather(results)[0]


def _generate(plan: Plan, others: Sequence[Row]) -> list[Row]:
    """The rows of the model arms. The folder holds each as soon as it arrives."""
    generator, folder, is_main = ModelRows(plan), plan.earlier.folder, processes().is_main
    processes().wait()  # Every process has read the folder before any writes to it.
    if generator.is_done:
        if plan.jobs:
            log.info("Every answer is already saved, so no model is called.")
        return [*generator.saved]
    afresh = {job.arm for job in plan.jobs} - {row.axes for row in generator.saved}
    standing = rows_until_replaced(plan, afresh)
    stored, held = (
        gather(plan, [*others, *generator.saved, *standing])[0],
        {r.arm for r in standing},
    )
    if is_main:
        folder.set_aside(rows_lost(plan, stored))
        folder.write_rows(stored, growing=True)

    def save(row: Row) -> None:
        is_class = not isinstance(row, FailedCase) and stored.config.models[row.model or ""].label
        if is_main and not is_class and row.arm not in held:
            folder.append(row)

    return [*generator.saved, *generator.run(save)]


@collecting_seldom()
def _finish(plan: Plan, rows: Sequence[Row], receipt: Receipt | None) -> Result:
    """Score the rows, and write the folder. With no receipt, it is a temporary one."""
    folder = plan.earlier.folder
    result, is_new = _score(plan, rows, may_reuse=bool(receipt and receipt.outputs_are_intact()))
    if receipt is None:
        return replace(result, folder=None)
    if is_new:
        folder.set_aside(rows_lost(plan, result))
        folder.write(result)
        write_page(result, folder.page, [folder.views])
    receipt.save(plan, result)
    return result


def _score(plan: Plan, rows: Sequence[Row], *, may_reuse: bool) -> tuple[Result, bool]:
    """The result, and whether it differs from the one in the folder."""
    stored, classes = gather(plan, rows)
    labelling, retrieval = plan.labelling, retrieval_quality(plan)
    if labelling is not None:
        answers = labelling.answers(plan.pools, stored.predictions, classes)
        stored = replace(stored, label_answers=answers)
    plan.pools.release()  # Scoring and the page need the memory.
    saved = plan.earlier.scored(stored, plan.scorer) if may_reuse else None
    if saved is not None and saved.scores.retrieval == retrieval:
        return Result.of(saved), False
    scores = score_arms(stored.predictions, plan.scorer).with_notes(*stored.config.notes)
    scores, labels = scores.model_copy(update={"retrieval": retrieval}), None
    if labelling is not None:
        labels = labelling.score(stored.label_answers, plan.cohort.queries, plan.settings.seed)
        labels = replace(labels, warning=scores.warning)
    return Result.of(stored, folder=plan.earlier.folder.path, scores=scores, labels=labels), True
