"""The findings that the page marks. Each distinct finding and comparison is stored once."""

from collections.abc import Sequence
from typing import Any

from icl_eval.metrics.clinical.agreement import clinical_signature, explain
from icl_eval.metrics.clinical.finding import Finding

STATUSES = ("matched", "missed", "invented")
Pair = tuple[str, str]


class Findings:
    """Each pair is a prediction and its reference, in the order in which they were scored."""

    def __init__(self, pairs: Sequence[Pair], signature: str) -> None:
        # The last come first, since the reader of findings still remembers those texts.
        wanted = dict.fromkeys(reversed(pairs)) if _scored_with_our_lexicon(signature) else {}
        self.places = {pair: place for place, pair in enumerate(wanted)}  # Among the comparisons.
        self._stated: dict[tuple[str, str, int, int], int] = {}

    def data(self) -> dict[str, Any]:
        """Each of `stated` is [field, value, start, end], and its offsets count code points."""
        comparisons = [self._compare(*pair) for pair in self.places]
        return {"statuses": STATUSES, "comparisons": comparisons, "stated": list(self._stated)}

    def _compare(self, prediction: str, reference: str) -> dict[str, Any]:
        """Each mark is [status, the prediction's finding, the reference's finding]."""
        explanation = explain(prediction, reference)
        marks = [
            (status, self._number(one.field, one.predicted), self._number(one.field, one.reference))
            for status, name in enumerate(STATUSES)
            for one in getattr(explanation, name)
        ]
        return {"marks": marks, "grave": explanation.grave_errors}

    def _number(self, field: str, finding: Finding | None) -> int | None:
        if finding is None:
            return None
        value = f"{finding.value} (suspected)" if finding.hedged else finding.value
        return self._stated.setdefault((field, value, *finding.span), len(self._stated))


def _scored_with_our_lexicon(signature: str) -> bool:
    """Marks from another lexicon could contradict the score beside them."""
    _, found, rest = signature.partition("|clinical:")
    lexicon = rest.split("|")[0].replace(",", "|")
    return bool(found) and clinical_signature() == f"clinical|{lexicon}"
