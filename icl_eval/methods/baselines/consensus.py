"""Of the nearest reports, the one that agrees best with the others."""

from icl_eval.methods.baselines import Choice
from icl_eval.metrics.text.mutual_bleu import mean_agreement
from icl_eval.retrieval.candidates import Candidates, Query

NEIGHBOURS = 10


def consensus(query: Query, candidates: Candidates) -> Choice:
    examples = candidates[:NEIGHBOURS]
    reports = [example.case.report for example in examples]
    return Choice(reports[int(mean_agreement(reports, words=query.words).argmax())], examples)
