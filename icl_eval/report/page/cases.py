"""The data behind the case browser. Each distinct text is stored once."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from icl_eval.data.arm import Arm
from icl_eval.data.prediction import Prediction
from icl_eval.metrics.protocols import find_protocol, first_words
from icl_eval.metrics.results.audit import COPIED_ORDER
from icl_eval.metrics.results.comparisons import COPY_NEAREST
from icl_eval.metrics.results.leaders import ladder_arms
from icl_eval.metrics.text.tokens import numbering
from icl_eval.report.page.findings import Findings, Pair
from icl_eval.report.page.opening import Opening
from icl_eval.report.page.sample import fitting_ids
from icl_eval.report.phrases import name_with_mode, short_names
from icl_eval.runs.folder import RUN_AGAIN
from icl_eval.runs.schema import CaseRecord, Run
from icl_eval.support.errors import InputError

DIGITS = 6  # More than are shown, for sorting.
ExampleWords = Mapping[str | None, int | None]  # What a prompt held of an example, by `Arm.run`.


class BrowserData:
    """The queries come first in `cases`. A query's place there is its place in each arm's lists."""

    def __init__(self, run: Run, example_words: ExampleWords) -> None:
        self._run, self._example_words = run, example_words
        arms = {row.arm.name: row.arm for row in run.scores.arms}
        self._limit = _word_limit(run.scores.signature)
        held = [self._words_held(arm) for arm in arms.values() if arm.kind != "imported"]
        self._most_held = None if None in held else max(filter(None, held), default=None)
        self._example_text = cache(self._as_example)

        rows: dict[str, list[Prediction]] = {id_: [] for id_ in run.scores.ids}
        for row in run.predictions:
            if row.id in rows and row.arm in arms:
                rows[row.id].append(row)
        kept = fitting_ids(rows, self._texts_of)
        self._rows = {id_: own for id_, own in rows.items() if id_ in kept}
        self._texts, self._ids = numbering(), numbering()
        pairs = [self._pair(row) for row in run.predictions if row.id in kept and row.arm in arms]
        self._findings = Findings(pairs, run.scores.signature)

    def content(self, opening: Opening) -> dict[str, Any]:
        scores, subject = self._run.scores, opening.verdict.subject
        queries = [self._ids[id_] for id_ in self._rows]
        draws: dict[str, list[list[Any]]] = {r.arm.name: [[] for _ in queries] for r in scores.arms}
        for query, rows in enumerate(self._rows.values()):
            for row in sorted(rows, key=lambda row: row.repeat):
                draws[row.arm][query].append(self._report(row))
        cases = list(map(self._case, self._ids))
        rival = ladder_arms(scores.arms, scores[subject].arm).get(COPY_NEAREST)
        return {
            "firstArm": subject,
            "firstRival": rival and rival.arm.name,
            "primary": scores.primary,
            "metrics": [
                {"key": key, "title": scale.title, "sign": scale.sign, "headline": scale.headline}
                for key, scale in scores.scales.items()
            ],
            "cut": _cut(scores.signature),
            "wordLimit": self._limit,
            "copiedOrder": COPIED_ORDER,
            "queries": len(queries),
            "allQueries": scores.n,
            "arms": [
                self._arm(row.arm, opening) | {"draws": draws[row.arm.name]} for row in scores.arms
            ],
            "cases": cases,
            "texts": list(self._texts),
            **self._findings.data(),
        }

    def _arm(self, arm: Arm, opening: Opening) -> dict[str, Any]:
        scores = self._run.scores
        places = [place for place, id_ in enumerate(scores.ids) if id_ in self._rows]
        own = scores.case_scores[arm.name]
        return {
            "name": arm.name,
            "label": short_names(scores)(
                name_with_mode(arm)
            ),  # A menu hides the end of a long one.
            "meaning": opening.meanings[arm.name],
            "hasModel": bool(arm.model),
            "sawViews": arm.visual_mode == "pixels",
            "exampleWords": self._words_held(arm),
            "scores": {key: _rounded(own[key][places].tolist()) for key in scores.scales},
        }

    def _report(self, row: Prediction) -> dict[str, Any]:
        """What does not apply is left out."""
        known = [at for at, id_ in enumerate(row.examples) if self._is_known(id_)]
        slide = row.shown_slide if row.shown_slide and self._is_known(row.shown_slide) else None
        report = {
            "text": self._texts[row.prediction],
            "examples": [self._ids[row.examples[at]] for at in known],
            "similarities": [round(row.similarities[at], 3) for at in known if row.similarities],
            "copied": row.copied and round(row.copied, 3),
            "finish": None if row.finish == "stop" else row.finish,
            "thoughts": self._texts[row.thoughts] if row.thoughts else None,
            "slide": slide and self._ids[slide],
            "comparison": self._findings.places.get(self._pair(row)),
        }
        return {name: value for name, value in report.items() if value is not None}

    def _pair(self, row: Prediction) -> Pair:
        return first_words(row.prediction, self._limit), self._reference(row.id)

    def _case(self, id_: str) -> dict[str, Any]:
        text = self._reference(id_) if id_ in self._rows else self._example_text(id_)
        shown = self._record(id_).model_dump(include={"id", "hospital", "category", "views"})
        return shown | {"text": self._texts[text]}

    def _reference(self, id_: str) -> str:
        """The one that was scored, whatever else the folder says of the case."""
        return self._rows[id_][0].reference

    def _as_example(self, id_: str) -> str:
        whole = self._record(id_).report
        held = first_words(whole, self._most_held)
        return held if held == whole else f"{held} …"

    def _texts_of(self, row: Prediction) -> Iterator[str]:
        yield from (row.prediction, row.reference, row.thoughts or "")
        yield from map(self._example_text, filter(self._is_known, row.examples))

    def _words_held(self, arm: Arm) -> int | None:
        return self._example_words.get(arm.run) if arm.model else self._limit and arm.word_limit

    def _is_known(self, id_: str) -> bool:
        """A file of predictions names examples that it does not hold. A run holds them all."""
        return id_ in self._run.cases or self._run.folder is not None

    def _record(self, id_: str) -> CaseRecord:
        if id_ not in self._run.cases:
            raise InputError(f"{self._run.folder}'s cases.jsonl lacks the case {id_}. {RUN_AGAIN}")
        return self._run.cases[id_]


def _rounded(values: Sequence[float]) -> list[float | None]:
    return [None if math.isnan(value) else round(value, DIGITS) for value in values]


def _word_limit(signature: str) -> int | None:
    """The words of a prediction that any metric read. The scores of version 1 had no limit."""
    found = re.search(r"\|words:(\d+)", signature)
    return int(found[1]) if found else None


def _cut(signature: str) -> int | None:
    """The words that text metrics read; None for all, or where cleaning moves the place."""
    protocol, length = signature.split("|")[:2]
    words = length.removeprefix("len:")
    return int(words) if words.isdecimal() and not find_protocol(protocol).clean else None
