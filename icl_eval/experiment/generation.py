"""Gets a report for each job of a plan: from the folder's saved answers, else from the model."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.protocol import Failure
from icl_eval.data.prediction import FailedCase, Prediction
from icl_eval.experiment.plan import Plan
from icl_eval.experiment.rows import Row, model_row
from icl_eval.methods.jobs import Job
from icl_eval.methods.pipeline import Outcome, Pending, Pipeline
from icl_eval.support.errors import count
from icl_eval.support.processes import processes
from icl_eval.support.progress import progress

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Sweep:
    """One model's jobs."""

    pipeline: Pipeline
    saved: Sequence[Prediction]
    missing: Sequence[Job]


class ModelRows:
    """Making one calls no model and writes nothing."""

    def __init__(self, plan: Plan) -> None:
        folder = plan.earlier.folder
        self._plan, self._answers = plan, AnswerLog(folder.answers)
        self.sweeps = []
        for pipeline in plan.models.pipelines(plan.materials, self._answers, folder.notes):
            jobs = [job for job in plan.jobs if job.arm.model == pipeline.model.name]
            outcomes = [(job, pipeline.saved(job)) for job in jobs]
            saved = [model_row(plan.arms[job.arm], o, plan.pools) for job, o in outcomes if o]
            self.sweeps.append(Sweep(pipeline, saved, [job for job, o in outcomes if not o]))

    @property
    def saved(self) -> list[Prediction]:
        return [row for sweep in self.sweeps for row in sweep.saved]

    @property
    def is_done(self) -> bool:
        return not any(sweep.missing for sweep in self.sweeps)

    def pending(self) -> list[Pending]:
        found = (each for sweep in self.sweeps for each in sweep.pipeline.pending(sweep.missing))
        return list({(each.model, each.key): each for each in found}.values())

    def run(self, arrived: Callable[[Row], None]) -> list[Row]:
        """The rows that were missing, from every process. `arrived` hears of this one's at once."""
        requests = Counter(each.model for each in self.pending())
        arms = {job.arm for job in self._plan.jobs}
        log.info(
            "%s on %s: %s to make%s.",
            count(len(arms), "model arm"),
            count(len(self._plan.cohort.queries), "query", "queries"),
            count(requests.total(), "request"),
            "".join(f", {n:,} to {name}" for name, n in requests.items() if len(requests) > 1),
        )
        # Identical prompts are one request, and one prediction may need several.
        if (missing := sum(len(sweep.missing) for sweep in self.sweeps)) != requests.total():
            log.info("Progress counts the %s that they give.", count(missing, "prediction"))
        rows = []
        for sweep in self.sweeps:
            for row in self._generate(sweep):
                arrived(row)
                rows.append(row)
        if processes().count == 1:
            return rows
        # Two processes may have answered one prompt, and the log says whose answer stands.
        failures = processes().gather([row for row in rows if isinstance(row, FailedCase)])
        self._answers.reload()
        outcomes = (sweep.pipeline.saved(job) for sweep in self.sweeps for job in sweep.missing)
        return [*failures, *(self._row(outcome) for outcome in outcomes if outcome)]

    def _generate(self, sweep: Sweep) -> Iterator[Row]:
        try:
            sweep.pipeline.write_notes(sweep.missing)
            # A query's arms stay on one process, where their prompts can share work.
            mine = set(processes().share(list(dict.fromkeys(j.query.id for j in sweep.missing))))
            jobs = [job for job in sweep.missing if job.query.id in mine]
            with progress(sweep.pipeline.model.name, len(jobs)) as advance:
                for outcome in sweep.pipeline.run(jobs):
                    yield self._row(outcome)
                    advance(1)
        finally:
            sweep.pipeline.close()

    def _row(self, outcome: Outcome) -> Row:
        arm = self._plan.arms[outcome.job.arm]
        if isinstance(outcome.result, Failure):
            return FailedCase(id=outcome.job.query.id, arm=arm.name, reason=outcome.result.reason)
        return model_row(arm, outcome, self._plan.pools)
