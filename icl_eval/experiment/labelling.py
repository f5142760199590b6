"""--label: classifiers, the neighbours' vote, and what each arm's reports say, side by side."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

from icl_eval.data.arm import Arm, shared_word_limit
from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset
from icl_eval.data.labels import read_labels
from icl_eval.data.prediction import Prediction
from icl_eval.experiment.settings import Settings
from icl_eval.methods.vote import majority
from icl_eval.metrics.labels.reading import require_extractable
from icl_eval.metrics.labels.scores import LabelScores, label_in_report, score_labels
from icl_eval.metrics.protocols import first_words
from icl_eval.models.checkpoint import Checkpoint
from icl_eval.retrieval.pools import Pools
from icl_eval.runs.schema import LabelRecord
from icl_eval.support.errors import InputError

VOTE_ARM, VOTERS = "neighbour-vote", 5
SEARCHED_FOR_VOTERS = 50  # Some neighbours have no label.


@dataclass(frozen=True, slots=True, kw_only=True)
class Labelling:
    column: str
    labels: Mapping[str, str]

    @classmethod
    def of(
        cls,
        data: Dataset,
        queries: Sequence[Case],
        settings: Settings,
        checkpoints: Sequence[Checkpoint],
    ) -> Self | None:
        """Without --label, a classifier's own column is meant."""
        classifiers = {c.folder: c.manifest.label for c in checkpoints if c.manifest.label}
        column = settings.label or next(iter(classifiers.values()), None)
        if column is None:
            return None
        for folder, label in classifiers.items():
            if label.casefold() != column.casefold():
                raise InputError(f"{folder} predicts '{label}', not '{column}'. Use another --out.")
        labels = read_labels(data, column, settings.labels)
        if not any(query.id in labels for query in queries):
            raise InputError(
                f"No query has a value in the column '{column}'. "
                "Label the cases of the split that is scored, or leave --label out."
            )
        return cls(column=column, labels=labels)

    def notes(self) -> list[str]:
        try:
            require_extractable(self.column, set(self.labels.values()))
        except InputError as problem:  # Classifiers and the vote can still be scored.
            return [str(problem)]
        return []

    def answers(
        self, pools: Pools, reports: Sequence[Prediction], classes: Sequence[Prediction]
    ) -> tuple[LabelRecord, ...]:
        """Each arm's label for each labelled query; None where it gives none."""
        known = sorted(set(self.labels.values()))
        stated = cache(lambda text: label_in_report(text, self.column, known))
        answers: dict[str, dict[str, str | None]] = defaultdict(dict)
        for row in classes:
            answers[row.arm][row.id] = row.prediction
        voters = self._pool_labels(pools)
        for query in pools.queries if voters else ():
            nearest = pools.offer(Arm(), query)[1][:SEARCHED_FOR_VOTERS]
            votes = [voters[case.id] for case, _ in nearest if case.id in voters]
            answers[VOTE_ARM][query.id] = majority(votes[:VOTERS])
        limit = shared_word_limit(row.axes for row in reports)
        for row in (row for row in reports if not row.repeat):
            answers[row.arm][row.id] = stated(first_words(row.prediction, limit))
        # A control that lacks some queries would take them from every arm.
        controls = {row.arm for row in reports if row.kind == "control"}
        return tuple(
            LabelRecord(arm=arm, id=id_, prediction=answer, label=self.labels[id_])
            for arm, own in answers.items()
            if arm not in controls or len(own) == len(pools.queries)
            for id_, answer in own.items()
            if id_ in self.labels
        )

    def _pool_labels(self, pools: Pools) -> Mapping[str, str]:
        """A saved index holds no label but its cases' categories and hospitals."""
        column = self.column.casefold()
        if pools.saved is None:
            return self.labels
        held = pools.pool if column in ("category", "hospital") else ()
        return {case.id: label for case in held if (label := getattr(case, column))}

    def score(
        self, records: Sequence[LabelRecord], queries: Sequence[Case], seed: int
    ) -> LabelScores:
        answers: dict[str, dict[str, str | None]] = defaultdict(dict)
        for record in records:
            answers[record.arm][record.id] = record.prediction
        patients = {query.id: query.patient for query in queries if query.id in self.labels}
        truth = {id_: self.labels[id_] for id_ in patients}
        return score_labels(self.column, answers, truth, patients, seed=seed)
