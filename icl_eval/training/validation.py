"""The score by which a report generator's best epoch is chosen."""

from collections.abc import Iterable

from icl_eval.data.case import Case
from icl_eval.metrics.protocols import find_protocol, first_words
from icl_eval.metrics.text.bleu import sentence_bleu
from icl_eval.metrics.text.tokens import TokenPairs


def validation_bleu(written: Iterable[str], cases: Iterable[Case]) -> float:
    """BLEU-4 as the protocol first100 gives it."""
    words, sides = find_protocol("first100").length, (written, (case.report for case in cases))
    ours, theirs = ([first_words(text, words) for text in side] for side in sides)
    return sentence_bleu(TokenPairs(ours, theirs))["bleu4"].value
