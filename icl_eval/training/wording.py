"""A vector for the wording of each report: a target that depends on the slide in every part."""

from collections.abc import Sequence

import numpy as np
import torch

TERMS = 8192
PROJECTED, COMPONENTS = 2048, 32


def wording_vectors(reports: Sequence[str], width: int, seed: int) -> torch.Tensor | None:
    """TF-IDF of the words and pairs that reports share, randomly projected and standardised."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    counter = TfidfVectorizer(
        token_pattern=r"\S+", ngram_range=(1, 2), min_df=2, max_features=TERMS, sublinear_tf=True
    )
    try:
        weights = counter.fit_transform(reports)
    except ValueError:  # No two reports share a word.
        return None
    vectors = weights @ np.random.default_rng(seed).standard_normal((weights.shape[1], width))
    if np.allclose(vectors, vectors[0]):
        return None
    vectors -= vectors.mean(axis=0)
    return torch.from_numpy(vectors / vectors.std()).float()


def main_wordings(reports: Sequence[str], most: int, seed: int) -> torch.Tensor | None:
    """The first principal components: the rest a network could only learn by heart."""
    from sklearn.utils.extmath import randomized_svd

    vectors = wording_vectors(reports, PROJECTED, seed)
    if vectors is None:
        return None
    left, sizes, _ = randomized_svd(vectors.numpy(), min(most, COMPONENTS), random_state=0)
    components = torch.from_numpy(left * sizes)
    return components / components.std()
