"""A label by the vote of a slide's nearest neighbours."""

from collections import Counter
from collections.abc import Sequence


def majority(labels: Sequence[str | None]) -> str | None:
    """Give the neighbours nearest first: a tie goes to the nearest. Unlabelled ones abstain."""
    votes = Counter(label for label in labels if label is not None)
    return max(votes, key=votes.__getitem__, default=None)
