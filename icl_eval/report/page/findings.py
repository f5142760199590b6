"""The findings that the page marks. Each distinct finding and comparison is stored once."""

from typing import Any

from icl_eval.metrics.clinical.agreement import clinical_signature, explain
from icl_eval.metrics.clinical.finding import Finding

STATUSES = ("matched", "missed", "invented")


class Findings:
    def __init__(self, signature: str) -> None:
        self._wanted = _scored_with_our_lexicon(signature)
        self._stated: dict[tuple[str, str, int, int], int] = {}
        self._pairs: dict[tuple[str, str], int] = {}

    def place(self, prediction: str, reference: str) -> int | None:
        """Where `data` will have this pair among its comparisons."""
        pair = prediction, reference
        return self._pairs.setdefault(pair, len(self._pairs)) if self._wanted else None

    def data(self) -> dict[str, Any]:
        """Each of `stated` is [field, value, start, end], and its offsets count code points."""
        comparisons = [self._compare(*pair) for pair in self._pairs]
        return {"statuses": STATUSES, "comparisons": comparisons, "stated": list(self._stated)}

    def _compare(self, prediction: str, reference: str) -> dict[str, Any]:
        """Each mark is [status, the prediction's finding, the reference's finding]."""
        explanation = explain(prediction, reference)
        marks = [
            [status, self._number(one.field, one.predicted), self._number(one.field, one.reference)]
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
