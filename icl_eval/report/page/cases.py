"""The data behind the case browser. Each distinct text, finding and view is stored once."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from icl_eval.data.prediction import Prediction
from icl_eval.metrics.clinical.agreement import clinical_signature, explain
from icl_eval.metrics.clinical.finding import Finding
from icl_eval.metrics.protocols import find_protocol, first_words
from icl_eval.metrics.results.audit import COPIED_ORDER
from icl_eval.metrics.text.tokens import numbering
from icl_eval.report.page.thumbnails import thumbnails
from icl_eval.report.phrases import name_with_mode, split_metrics
from icl_eval.runs.folder import RUN_AGAIN
from icl_eval.runs.schema import Run
from icl_eval.support.errors import InputError

QUERY_SIDE, EXAMPLE_SIDE = 288, 112  # Pixels.
DECIMALS = 5  # Two more than are shown, for sorting.
STATUSES = ("matched", "missed", "invented")


def browser_data(run: Run, first_arm: str, views: Sequence[Path]) -> dict[str, Any]:
    """A query's place in `cases` is also its place in each arm's `rows` and `scores`."""
    scores = run.scores
    main, _ = split_metrics(scores)
    texts, ids = numbering(), numbering()
    findings = _Findings(wanted=_scored_with_our_lexicon(scores.signature))
    queries = [ids[id_] for id_ in scores.ids]
    by_slot = {(row.arm, row.id): row for row in run.predictions if not row.repeat}
    limit = min(filter(None, (row.arm.word_limit for row in scores.arms)), default=None)

    def entry(row: Prediction | None) -> dict[str, Any] | None:
        """None where a control has no report for the case."""
        if row is None:
            return None
        known = [at for at, id_ in enumerate(row.examples) if id_ in run.cases or run.folder]
        return {
            "text": texts[row.prediction],
            "examples": [ids[row.examples[at]] for at in known],
            "similarities": [row.similarities[at] for at in known if row.similarities],
            "copied": row.copied and round(row.copied, DECIMALS),
            "finish": row.finish,
            "findings": findings.of(first_words(row.prediction, limit), row.reference),
        }

    arms = [
        {
            "name": arm.name,
            "label": name_with_mode(arm),
            "sawViews": arm.visual_mode == "pixels",
            "exampleWords": run.config.settings.get("example_words") if arm.model else None,
            "scores": {
                key: [None if math.isnan(v) else v for v in values.round(DECIMALS).tolist()]
                for key, values in scores.case_scores[arm.name].items()
                if key in main
            },
            "rows": [entry(by_slot.get((arm.name, id_))) for id_ in scores.ids],
        }
        for arm in (row.arm for row in scores.arms)
    ]
    # The reference that was scored, whatever else the folder says of the case.
    references = {id_: by_slot[first_arm, id_].reference for id_ in scores.ids}
    cases, sides = _cases(run, list(ids), references, texts)
    return {
        "firstArm": first_arm,
        "primary": scores.primary,
        "metrics": {key: scores.scales[key].title for key in main},
        "cut": _cut(scores.signature),
        "wordLimit": limit,
        "copiedOrder": COPIED_ORDER,
        "statuses": STATUSES,
        "queries": queries,
        "arms": arms,
        "cases": cases,
        "texts": list(texts),
        "findings": list(findings.places),
        "views": dict(zip(sides, thumbnails(views, sides), strict=True)),
    }


class _Findings:
    """`places` numbers each [field, value, start, end]; offsets count code points."""

    def __init__(self, *, wanted: bool) -> None:
        self.places: dict[tuple[str, str, int, int], int] = {}
        self._wanted = wanted
        self.of = cache(self._compare)

    def _compare(self, prediction: str, reference: str) -> list[list[int | None]] | None:
        """Rows of [status, the prediction's finding, the reference's finding]."""
        if not self._wanted:
            return None
        explanation = explain(prediction, reference)
        return [
            [status, self._place(one.field, one.predicted), self._place(one.field, one.reference)]
            for status, name in enumerate(STATUSES)
            for one in getattr(explanation, name)
        ]

    def _place(self, field: str, finding: Finding | None) -> int | None:
        if finding is None:
            return None
        value = f"{finding.value} (suspected)" if finding.hedged else finding.value
        return self.places.setdefault((field, value, *finding.span), len(self.places))


def _cases(
    run: Run, ids: Sequence[str], references: Mapping[str, str], texts: Mapping[str, int]
) -> tuple[list[dict[str, Any]], dict[str, int]]:
    """The cases, and the size at which each of their views is shown."""
    cases = []
    sides: dict[str, int] = {}
    for id_ in ids:
        if id_ not in run.cases:
            raise InputError(f"{run.folder}'s cases.jsonl lacks the case {id_}. {RUN_AGAIN}")
        case = run.cases[id_]
        for name in case.views:
            sides.setdefault(name, QUERY_SIDE if id_ in references else EXAMPLE_SIDE)
        shown = case.model_dump(include={"id", "hospital", "category", "views"})
        cases.append(shown | {"text": texts[references.get(id_, case.report)]})
    return cases, sides


def _scored_with_our_lexicon(signature: str) -> bool:
    """Marks from another lexicon could contradict the score beside them."""
    _, found, rest = signature.partition("|clinical:")
    lexicon = rest.split("|")[0].replace(",", "|")
    return bool(found) and clinical_signature() == f"clinical|{lexicon}"


def _cut(signature: str) -> int | None:
    """The words that text metrics read; None for all, or where cleaning moves the place."""
    protocol, length = signature.split("|")[:2]
    words = length.removeprefix("len:")
    return int(words) if words.isdecimal() and not find_protocol(protocol).clean else None
