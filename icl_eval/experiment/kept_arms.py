"""Earlier arms that this run does not ask for. Each stays in the table while it is up to date.

They are judged from their rows, so their models, templates and plug-ins need not be at hand.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.custom import CustomModel
from icl_eval.data.arm import GREEDY, Arm
from icl_eval.data.case import Case
from icl_eval.data.feature_sets import split_name
from icl_eval.data.prediction import FailedCase, Prediction
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.models import Models
from icl_eval.experiment.resuming import Earlier
from icl_eval.experiment.rows import case_record, vector_digest, with_case
from icl_eval.experiment.settings import Settings
from icl_eval.methods.context.writing import KEY_LENGTH, read_note
from icl_eval.methods.pipeline import Materials
from icl_eval.methods.selectors import select
from icl_eval.prompting.template import Template
from icl_eval.retrieval.pools import Pools
from icl_eval.runs.folder import RunFolder
from icl_eval.runs.schema import CaseRecord
from icl_eval.support.errors import InputError
from icl_eval.support.files import digest, long_digest

MOSTLY = 0.9
UNORDERED = ("nearest", "aligned", "diverse")  # These give their examples nearest first as it is.


@dataclass(frozen=True)
class Present:
    """The data and the methods as they are now."""

    cohort: Cohort
    pools: Pools
    materials: Materials
    models: Models
    settings: Settings
    folder: RunFolder

    def basis(self, arm: Arm, template: Template | None = None) -> dict[str, str]:
        """A digest of each thing behind the arm that is at hand, and that its rows do not show."""
        basis = self.materials.methods.fingerprints(arm)
        model = next((model for model in self.models.tested if model.name == arm.model), None)
        if model and model.fingerprint:
            basis["model"] = model.fingerprint
        if isinstance(model, CustomModel):
            basis["options"] = digest(self.settings.model_option)
        if arm.k or arm.context or arm.kind == "model-free":
            basis["vectors"] = self._vectors[arm.features or next(iter(self.pools.vectors))]
        if template := self.materials.templates.get(arm.prompt or "", template):
            with suppress(InputError):  # A trained model's own prompt may stand in for it.
                basis["prompt"] = digest(
                    template.probe(
                        arm.k or 0,
                        sees_slides=arm.visual_mode != "none",
                        context=arm.context,
                        fields=arm.fields,
                    )
                )
        if arm.context:
            basis["notes"] = self.edited_notes
        if (
            arm.context
            or arm.decode not in (None, GREEDY)
            or (arm.method and arm.kind != "imported")
        ):
            basis["pool"] = self._pool
        return basis

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.id: case for case in (*self.cohort.pool, *self.cohort.queries)}

    @cached_property
    def _vectors(self) -> dict[str | None, str]:
        sets = self.pools.vectors.items()
        return {name: vector_digest([own[id_] for id_ in sorted(own)]) for name, own in sets}

    @cached_property
    def _pool(self) -> str:
        cases = ((case.id, case.report, case.patient, case.category) for case in self.cohort.pool)
        return long_digest(cases, self.settings.word_limit)

    @cached_property
    def edited_notes(self) -> str:
        return edited_notes(self.folder)


def edited_notes(folder: RunFolder) -> str:
    """A digest of the notes that are not as their model wrote them."""
    files = sorted(folder.notes.glob("*/*.txt"))
    texts = AnswerLog(folder.answers).texts() if files else {}
    written = {key[:KEY_LENGTH]: text.strip() for key, text in texts.items()}
    notes = ((file.stem, read_note(file)) for file in files)
    return digest([note for note in notes if written.get(note[0][-KEY_LENGTH:]) != note[1]])


@dataclass(frozen=True, slots=True, kw_only=True)
class KeptArms:
    earlier: Earlier
    rows: Mapping[Arm, Sequence[Prediction]]
    failures: Mapping[Arm, Sequence[FailedCase]]
    bases: Mapping[Arm, Mapping[str, str]]
    left_out: Sequence[Arm] = ()  # Now, or by an earlier run.

    @property
    def arms(self) -> list[Arm]:
        return list(self.rows)

    @classmethod
    def unasked(
        cls,
        earlier: Earlier,
        asked: Collection[Arm],
        features: Sequence[str | None],
    ) -> Self:
        """All of the folder's arms but those `asked` for now, up to date or not."""
        asked, records = set(asked), {r.axes.name: r for r in earlier.config.arms}
        arms = {row.arm: row.axes for row in earlier.rows.predictions}
        arms |= {
            name: r.axes for name, r in records.items() if r.axes.model and earlier.is_answered
        }
        arms = {name: _on_new_axes(arm, asked, earlier, features) for name, arm in arms.items()}
        arms = {name: arm for name, arm in arms.items() if arm not in asked}
        rows: dict[Arm, list[Prediction]] = {arm: [] for arm in arms.values()}
        failures = defaultdict(list)
        for row in (row for row in earlier.rows.predictions if row.arm in arms):
            rows[arms[row.arm]].append(replace(row, axes=arms[row.arm]))
        for failure in (each for each in earlier.rows.failures if each.arm in arms):
            failures[arms[failure.arm or ""]].append(failure)
        # A classifier's answers are not among the predictions.
        classifiers = {
            n for n, a in arms.items() if a.model and earlier.config.models[a.model].label
        }
        for each in (each for each in earlier.rows.label_answers if each.arm in classifiers):
            arm, text = arms[each.arm], each.prediction or ""
            rows[arm].append(
                Prediction(axes=arm, id=each.id, prediction=text, reference="", patient="")
            )
        return cls(
            earlier=earlier,
            rows=rows,
            failures=failures,
            bases={
                arm: records[name].basis if name in records else {} for name, arm in arms.items()
            },
            left_out=[arm for arm in earlier.config.left_out if arm not in asked],
        )

    def cases_shown(self, cases: Sequence[Case]) -> list[Case]:
        """Those of the cases whose views these arms saw."""
        seeing = (
            row for arm, own in self.rows.items() if arm.visual_mode == "pixels" for row in own
        )
        ids = {id_ for row in seeing for id_ in (row.shown_slide or row.id, *row.examples)}
        return [case for case in cases if case.id in ids]

    def up_to_date(self, now: Present) -> Self:
        queries = {query.id: query for query in now.cohort.queries}
        rows, left_out = {}, list(self.left_out)
        for arm, own in self.rows.items():
            current = [row for row in own if row.id in queries]
            if self._is_whole(arm, current, now) and self._is_fresh(arm, current, now):
                rows[arm] = [with_case(row, queries[row.id]) for row in current]
            else:
                left_out.append(arm)
        return replace(self, rows=rows, left_out=list(dict.fromkeys(left_out)))

    def _is_whole(self, arm: Arm, rows: Sequence[Prediction], now: Present) -> bool:
        """Arms are scored on the cases that all finished, so an old arm must not shrink them."""
        ids, done = {query.id for query in now.cohort.queries}, {row.id for row in rows}
        if arm.kind == "control" or (arm.model and self.earlier.config.models[arm.model].label):
            return bool(done) and ids <= set(self.earlier.config.query_ids)
        failed = {failure.id for failure in self.failures.get(arm, ())}
        return ids <= done | failed and len(done) >= MOSTLY * len(ids)

    def _is_fresh(self, arm: Arm, rows: Sequence[Prediction], now: Present) -> bool:
        template = None
        with suppress(InputError, KeyError):  # A template that has gone has not changed.
            template = Template.load(self.earlier.config.templates[arm.prompt or ""])
        was = dict(self.bases[arm])
        if _can_choose_again(arm, now) and not arm.context:
            was.pop("vectors", None)  # Its examples are checked one by one.
        if any(was.get(what, value) != value for what, value in now.basis(arm, template).items()):
            return False
        if arm.pool_size and arm.pool_size > len(now.cohort.pool):
            return False
        shown = {id_ for row in rows for id_ in row.examples}
        inputs = shown | {row.shown_slide or row.id for row in rows if arm.model}
        return all(self._is_same(id_, id_ in shown, arm, now) for id_ in inputs) and all(
            _has_its_examples(row, now) for row in rows
        )

    def _is_same(self, id_: str, is_example: bool, arm: Arm, now: Present) -> bool:
        if id_ not in now.cases:
            return False
        was: CaseRecord | None = self.earlier.rows.cases.get(id_)
        if was is None:
            return True  # Format 1 wrote the cases last, so an interrupted run has none.
        case = case_record(now.cases[id_], now.cohort, now.materials)
        return (
            (not is_example or was.report == case.report)
            and (arm.visual_mode != "pixels" or was.views == case.views)
            and (arm.visual_mode != "tokens" or was.vector in (None, case.vector))
            and (is_example or not arm.fields or was.fields == case.fields)
        )


def _can_choose_again(arm: Arm, now: Present) -> bool:
    return bool(arm.k) and arm.decode == GREEDY and now.materials.methods.has_selector(arm)


def _has_its_examples(row: Prediction, now: Present) -> bool:
    """May its query still see them, and would its selector, if at hand, still choose them?"""
    arm, case, methods = row.axes, now.cases[row.id], now.materials.methods
    if not row.examples:
        return True
    retriever, number = now.pools.search(arm, case)
    places = [retriever.place_of.get(id_) for id_ in row.examples]
    if any(place is None or retriever.exclusions.bars(number, place) for place in places):
        return False
    if not arm.k or not _can_choose_again(arm, now):
        return True
    query, candidates = now.pools.offer(arm, case, row.repeat)
    selector = methods.selector(arm)
    if arm.k > len(candidates) or (selector.trait("aligned") and not now.pools.can_align(arm)):
        return False
    chosen = select(selector, query, candidates, arm.k)
    return set(row.examples) <= {example.case.id for example in chosen}


def _on_new_axes(
    arm: Arm, asked: Collection[Arm], earlier: Earlier, features: Sequence[str | None]
) -> Arm:
    """An arm from before its features had a name, or its order was stated, is the same arm."""
    before = earlier.config.settings.get("features")
    if isinstance(before, list):  # The sets keep their places, whatever they are called.
        names = dict(zip((split_name(each)[0] for each in before), features, strict=False))
        arm = replace(arm, features=names.get(arm.features))
    elif arm not in asked:
        blind = (arm.selector or arm.method) in ("random", "constant") or arm.kind == "imported"
        searches = arm.k or arm.context or arm.kind == "model-free"
        arm = replace(arm, features=features[0]) if searches and not blind else arm
    if arm.selector in UNORDERED and arm.order in (None, "nearest-first"):
        twin = replace(arm, order=None if arm.order else "nearest-first")
        return twin if twin in asked else arm
    return arm
