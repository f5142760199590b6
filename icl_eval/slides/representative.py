"""Picks the tiles that best stand for a slide, by colour and texture alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster import hierarchy

SPARE_CLUSTERS = 2  # They take the odd tiles, and are not shown.
# A slide's own tiles set the standard, since stains and scanners differ.
LEAST_COVER, LEAST_SHARPNESS = 0.8, 0.5  # As shares of the slide's upper quartile.
MOST_INK = 0.02  # A share of the tile, above the slide's lower quartile.


def representative(tiles: Sequence[Image.Image], count: int) -> list[int]:
    """The indices of up to `count` tiles: the medoids of the largest clusters, largest first."""
    measures = [_measure(np.asarray(tile, dtype=np.float32)) for tile in tiles]
    looks, quality = (np.array(part) for part in zip(*measures, strict=True))
    clean = _cleanest(quality, count)
    if len(clean) == 1:
        return [int(clean[0])]
    points = (looks[clean] - looks[clean].mean(axis=0)) / (looks[clean].std(axis=0) + 1e-6)
    clusters = min(len(clean), count + SPARE_CLUSTERS)
    tree = hierarchy.linkage(points, "ward")
    labels = hierarchy.cut_tree(tree, n_clusters=[clusters]).ravel()
    chosen = []
    for label in np.argsort(-np.bincount(labels), kind="stable")[:count]:
        members = np.flatnonzero(labels == label)
        distances = np.linalg.norm(points[members, None] - points[members], axis=2)
        chosen.append(int(clean[members[distances.sum(axis=1).argmin()]]))
    return chosen


def _measure(rgb: NDArray[np.float32]) -> tuple[list[float], list[float]]:
    """How a tile looks, and its cover, sharpness and ink."""
    red, green, blue = rgb.transpose(2, 0, 1)
    grey = rgb.mean(axis=2)
    fine, coarse = _contrast(grey, 1), _contrast(grey, 4)
    darkest = rgb.min(axis=2)
    cover = float((darkest < 215).mean())
    ink = (
        (green > red + 20)  # Green and blue pens; haematoxylin is purple.
        | (red > np.maximum(green, blue) + 130)
        | (rgb.max(axis=2) < 45)
    )
    colours = [*rgb.mean(axis=(0, 1)), *np.quantile(grey[::4, ::4], [0.1, 0.5, 0.9])]
    looks = [*colours, float((blue - red).mean()), float(grey.std()), fine, coarse]
    # With no fine detail, pixels four apart differ four times as much as neighbours do.
    sharpness = max(0, 4 * fine / (coarse + 1e-6) - 1)
    return looks, [cover, sharpness, float(ink.mean())]


def _contrast(grey: NDArray[np.float32], step: int) -> float:
    down, across = grey[step:] - grey[:-step], grey[:, step:] - grey[:, :-step]
    return float(np.abs(down).mean() + np.abs(across).mean())


def _cleanest(quality: NDArray[np.float64], count: int) -> NDArray[np.intp]:
    """The tiles that are neither blank, blurred nor inked, or else the `count` least so."""
    cover, sharpness, ink = quality.T
    faults = (
        np.maximum(LEAST_COVER * np.quantile(cover, 0.75) - cover, 0)
        + 4 * np.maximum(LEAST_SHARPNESS * np.quantile(sharpness, 0.75) - sharpness, 0)
        + 4 * np.maximum(ink - np.quantile(ink, 0.25) - MOST_INK, 0)
    )
    return np.argsort(faults, kind="stable")[: max(count, np.count_nonzero(faults == 0))]
