"""A vector for the wording of each report: a target that depends on the slide in every part."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

TERMS = 8192
PROJECTED, COMPONENTS = 2048, 32


def embedded_wordings(reports: Sequence[Sequence[int]], embeddings: Tensor) -> Tensor | None:
    """Each report's tokens, weighted by TF-IDF and summed in a language model's own embeddings."""

    def directions(tokens: NDArray[Any]) -> NDArray[Any]:
        rows = embeddings.detach()[tokens.astype(int).tolist()].float().cpu().numpy()
        return np.asarray(rows - rows.mean(axis=0))

    return _project(reports, directions, analyzer=list)


def main_wordings(reports: Sequence[str], most: int, seed: int) -> Tensor | None:
    """The first principal components: the rest a network could only learn by heart."""
    from sklearn.utils.extmath import randomized_svd

    def directions(terms: NDArray[Any]) -> NDArray[Any]:
        return np.random.default_rng(seed).standard_normal((len(terms), PROJECTED))

    words = {"token_pattern": r"\S+", "ngram_range": (1, 2), "max_features": TERMS}
    vectors = _project(reports, directions, **words)
    if vectors is None:
        return None
    left, sizes, _ = randomized_svd(vectors.numpy(), min(most, COMPONENTS), random_state=0)
    components = torch.from_numpy(left * sizes)
    return components / components.std()


def _project(
    reports: Sequence[Any], directions: Callable[[NDArray[Any]], NDArray[Any]], **terms: Any
) -> Tensor | None:
    """The TF-IDF of the terms that reports share, along each term's direction, standardised."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    counter = TfidfVectorizer(min_df=2, sublinear_tf=True, **terms)
    try:
        weights = counter.fit_transform(reports)
    except ValueError:  # No two reports share a term.
        return None
    vectors = weights @ directions(counter.get_feature_names_out())
    if np.allclose(vectors, vectors[0]):
        return None
    vectors -= vectors.mean(axis=0)
    return torch.from_numpy(vectors / vectors.std()).float()
