"""What a metric is: it turns pairs of texts into statistics that add up over cases."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from icl_eval.metrics.protocols import ScoringProtocol, first_words
from icl_eval.metrics.statistics.totals import Statistics
from icl_eval.metrics.text.tokens import TokenPairs
from icl_eval.metrics.text.vocabulary import Vocabulary


@dataclass(frozen=True, slots=True)
class Scale:
    """How to read one column of scores."""

    title: str
    low: float | None = 0  # None: it has no bound on that side.
    high: float | None = 1
    higher_is_better: bool = True
    headline: bool = True  # If not, a table that is short of room leaves it out.

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.low, self.high
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The settings under which every metric of one table works."""

    protocol: ScoringProtocol
    vocabulary: Vocabulary | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # Those that serve one metric.
    running: Mapping[str, Any] = field(default_factory=dict)  # Where and how a model runs.

    def prepare(self, text: str) -> str:
        if not text or text.isspace():
            return ""  # HistGen's cleaning would give a full stop, which earns credit.
        if self.protocol.clean is None:
            return text
        tokens = self.protocol.clean(text)
        return " ".join(self.vocabulary.apply(tokens) if self.vocabulary else tokens)


@dataclass(frozen=True, kw_only=True)
class Pairs:
    """Distinct pairs of a prediction and its reference, in each form that a metric may want."""

    predictions: Sequence[str]  # As written.
    references: Sequence[str]
    corpus: Sequence[str]  # The table's references, one for each case, whatever its arms.
    rules: Rules
    length: int | None
    prepared: Mapping[str, str]  # Each text as the protocol cleans it.
    notes: list[str] = field(default_factory=list)  # A metric adds what a reader must know.

    @cached_property
    def cut(self) -> tuple[list[str], list[str]]:
        """As written, up to the protocol's length."""
        return self._cut({text: text for text in self.prepared})

    @cached_property
    def cleaned(self) -> tuple[list[str], list[str]]:
        """As the protocol cleans and cuts them."""
        return self._cut(self.prepared)

    @cached_property
    def cleaned_corpus(self) -> list[str]:
        length = self.rules.protocol.reference_length(self.length)
        return [first_words(self.prepared[text], length) for text in self.corpus]

    @cached_property
    def tokens(self) -> TokenPairs:
        return TokenPairs(*self.cleaned)

    def _cut(self, forms: Mapping[str, str]) -> tuple[list[str], list[str]]:
        def side(texts: Sequence[str], length: int | None) -> list[str]:
            cut = {text: first_words(forms[text], length) for text in set(texts)}
            return [cut[text] for text in texts]

        shorter = self.rules.protocol.reference_length(self.length)
        return side(self.predictions, self.length), side(self.references, shorter)


class Metric(Protocol):
    """The full form. A function of one pair, or of a batch, is wrapped as one by `PairMetric`.

    Optional attributes: `whole_text`, if the protocol's length does not move it; `quick`, if
    thousands of further pairs cost about a second; `options`, the names of the settings that
    serve it alone; and `unavailable(rules)`, which says what to install, if anything.
    """

    @property
    def scales(self) -> Mapping[str, Scale]:
        """By key, for each column that it gives."""

    def signature(self, rules: Rules) -> str:
        """Every setting of its own that moves its scores."""

    def measure(self, pairs: Pairs) -> Mapping[str, Statistics]:
        """By key, a row for each pair. A key that is not in `scales` is a share for the audit."""
