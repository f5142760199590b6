"""What the filled-in sheets say, as DataFrames, JSON and text."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from rich.text import Text

from icl_eval.metrics.statistics.bootstrap import Difference, Estimate
from icl_eval.report.phrases import NOT_APPLICABLE, difference_cells
from icl_eval.report.tables import DIFFERENCE_TITLES
from icl_eval.report.terminal import grid_lines
from icl_eval.support.errors import count, printable

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, slots=True)
class ArmRating:
    arm: str
    n: int  # Its rated cases.
    rating: Estimate | None


@dataclass(frozen=True, slots=True)
class ArmTest:
    """`arm` minus `baseline`, on the cases where both were rated."""

    arm: str
    baseline: str
    n: int
    test: Difference


@dataclass(frozen=True, slots=True)
class RaterPair:
    first: str
    second: str
    n: int  # The items that both rated.
    same: float  # The share with equal ratings.
    kappa: Estimate | None


@dataclass(frozen=True, slots=True)
class Correlation:
    metric: str
    n: int  # The items that have both a rating and a score.
    pearson: Estimate | None
    spearman: Estimate | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Ratings:
    """It prints as the command does. An estimate that is undefined is None."""

    scale: tuple[int, int]
    raters: dict[str, int]  # How many items each rated.
    arms: Sequence[ArmRating]
    comparisons: Sequence[ArmTest]
    alpha: Estimate | None  # Krippendorff's, for ordinal data, over all raters.
    rater_pairs: Sequence[RaterPair]
    metrics: Sequence[Correlation]
    signature: str  # Of the metrics.
    notes: Sequence[str]
    cases: Sequence[dict[str, Any]] = field(repr=False)

    def table(self) -> "pd.DataFrame":
        """A row an arm."""
        return _frame(self.arms)

    def tests(self) -> "pd.DataFrame":
        """A row for each pair of arms."""
        return _frame(self.comparisons)

    def agreement(self) -> "pd.DataFrame":
        """A row for each pair of raters."""
        return _frame(self.rater_pairs)

    def correlations(self) -> "pd.DataFrame":
        """A row a metric."""
        return _frame(self.metrics)

    def per_case(self) -> "pd.DataFrame":
        """A row an arm and rated case: the mean rating, each rater's, and each metric."""
        import pandas as pd

        return pd.DataFrame(self.cases)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "cases"}

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        raters = ", ".join(f"{name} ({count(n, 'report')})" for name, n in self.raters.items())
        yield f"Ratings from {self.scale[0]} to {self.scale[1]} by {raters}, with 95% intervals."
        rows = [(one.arm, one.n, _shown(one.rating)) for one in self.arms]
        yield from _grid(("arm", "cases", "rating"), rows)
        if self.comparisons:
            yield "Paired differences, arm minus baseline. The intervals are not corrected."
            tests = [(c.arm, c.baseline, c.n, *difference_cells(c.test)) for c in self.comparisons]
            yield from _grid(("arm", "baseline", "cases", *DIFFERENCE_TITLES), tests, labels=2)
        if self.rater_pairs:
            yield f"Agreement. Krippendorff's ordinal alpha: {_shown(self.alpha)}."
            pairs = [
                (p.first, p.second, p.n, f"{p.same:.0%}", _shown(p.kappa)) for p in self.rater_pairs
            ]
            titles = ("rater", "rater", "reports", "same", "weighted kappa")
            yield from _grid(titles, pairs, labels=2)
        yield "Each metric's correlation with the mean rating of a report."
        found = [(m.metric, m.n, _shown(m.pearson), _shown(m.spearman)) for m in self.metrics]
        yield from _grid(("metric", "reports", "Pearson", "Spearman"), found)
        yield from (f"* {note}" for note in self.notes)
        yield f"Signature: {self.signature}"


def _frame(records: Sequence[Any]) -> "pd.DataFrame":
    import pandas as pd

    def columns(record: Any) -> Iterator[tuple[str, Any]]:
        for name, value in asdict(record).items():
            if isinstance(getattr(record, name), Difference):
                yield from value.items()
            elif isinstance(value, dict | None):
                parts = value.values() if value else [float("nan")] * 3
                yield from zip((name, f"{name}_low", f"{name}_high"), parts, strict=True)
            else:
                yield name, value

    return pd.DataFrame([dict(columns(record)) for record in records])


def _shown(estimate: Estimate | None) -> str:
    if estimate is None:
        return NOT_APPLICABLE
    ends = "" if estimate.low is None else f" ({estimate.low:.2f} to {estimate.high:.2f})"
    return f"{estimate.value:.2f}{ends}"


def _grid(titles: Sequence[str], rows: Sequence[Sequence[Any]], labels: int = 1) -> Iterator[str]:
    cells = [[Text(printable(str(cell))) for cell in row] for row in (titles, *rows)]
    yield from (line.plain for line in grid_lines(cells, labels))
    yield ""
