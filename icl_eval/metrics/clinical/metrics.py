"""fact_ENT and `clinical` as columns of a table. Both read the text as written, since the
protocols' cleaning damages numbers and stages."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from icl_eval.metrics.base import Pairs, Rules, Scale
from icl_eval.metrics.clinical.agreement import clinical_signature, judge_pairs
from icl_eval.metrics.clinical.entities import EntityExtractor, load_entity_extractor
from icl_eval.metrics.statistics.totals import Statistics, f_measure, mean_of, ratio
from icl_eval.support.errors import count


class FactEnt:
    scales: ClassVar = {
        "fact_ent": Scale("fact_ENT"),
        "fact_ent_precision": Scale("ENT prec.", headline=False),
        "fact_ent_f1": Scale("ENT F1", headline=False),
    }
    options = ("ner",)

    def __init__(self) -> None:
        self._loaded: EntityExtractor | None = None

    def quick(self, rules: Rules) -> bool:
        return "ner" not in rules.options

    def signature(self, rules: Rules) -> str:
        return self._extractor(rules).signature

    def measure(self, pairs: Pairs) -> Mapping[str, Statistics]:
        ours, theirs = pairs.cut
        texts = list(dict.fromkeys([*ours, *theirs]))
        entities = dict(zip(texts, self._extractor(pairs.rules).entities(texts), strict=True))
        found = [(entities[a], entities[b]) for a, b in zip(ours, theirs, strict=True)]
        shared, stated, expected = np.array([(len(a & b), len(a), len(b)) for a, b in found]).T
        precision, recall = ratio(shared, stated), ratio(shared, expected)
        values = (recall, precision, f_measure(precision, recall))
        return dict(zip(self.scales, map(mean_of, values), strict=True))

    def _extractor(self, rules: Rules) -> EntityExtractor:
        self._loaded = self._loaded or load_entity_extractor(rules.options.get("ner"))
        return self._loaded


class Clinical:
    scales: ClassVar = {"clinical": Scale("clinical")}
    whole_text = quick = True

    def signature(self, rules: Rules) -> str:
        return clinical_signature().removeprefix("clinical|")

    def measure(self, pairs: Pairs) -> Mapping[str, Statistics]:
        ours, theirs = pairs.predictions, pairs.references
        judged = judge_pairs(ours, theirs)
        if unread := len(
            {text for text, each in zip(theirs, judged, strict=True) if each.is_unread}
        ):
            pairs.notes.append(
                f"clinical recognises no finding in {count(unread, 'reference')}, and compares "
                "those by their words alone. Its lexicon is in English."
            )
        has_text = [bool(text.strip()) for text in ours]
        return {
            "clinical": mean_of(np.where(has_text, [each.score for each in judged], 0)),
            "grave_errors": mean_of([bool(each.grave_errors) for each in judged]),
        }
