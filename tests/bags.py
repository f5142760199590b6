"""Generated bags of patch features with matching reports. Nothing here comes from a slide."""

import csv
import shutil
from pathlib import Path

import numpy as np

from icl_eval.backbones.loading import open_models
from icl_eval.backbones.protocol import ModelOptions, Request
from icl_eval.data.dataset import load_dataset
from icl_eval.data.features.bags import Bags

SUBTYPES = {"IDC": "ductal", "ILC": "lobular"}
STATUSES = ("negative", "positive")


def finding_bags(folder, *, cases=(96, 16, 32), patches=(16, 32), width=16, marked=4, seed=0):
    """Noise, in which `marked` patches carry the subtype and as many others the HER2 status.

    `cases` counts train, val and test; a bag's size is drawn from the range `patches`.
    """
    rng = np.random.default_rng(seed)
    directions = 6 * np.linalg.qr(rng.standard_normal((width, 4)))[0].T

    def draw():
        subtype, her2 = rng.integers(2, size=2)
        bag = rng.standard_normal((rng.integers(*patches, endpoint=True), width))
        places = rng.permutation(len(bag))
        bag[places[:marked]] += directions[subtype]
        bag[places[marked : 2 * marked]] += directions[2 + her2]
        name, status = list(SUBTYPES)[subtype], STATUSES[her2]
        report = f"Breast, excision: invasive {SUBTYPES[name]} carcinoma. HER2 is {status}."
        return bag, {"report": report, "subtype": name, "her2": status}

    return _write(folder, cases, draw)


def arrangement_bags(folder, *, cases=(96, 16, 32), side=6, nest=3, width=16, seed=0):
    """Every bag has as many tumour patches: in one square nest (IDC), or scattered (ILC)."""
    rng = np.random.default_rng(seed)
    tumour = 6 * np.linalg.qr(rng.standard_normal((width, 1)))[0][:, 0]

    def draw():
        name = rng.choice(list(SUBTYPES))
        grid = np.zeros((side, side))
        top, left = rng.integers(side - nest + 1, size=2)
        grid[top : top + nest, left : left + nest] = 1
        is_tumour = grid.ravel() if name == "IDC" else rng.permutation(grid.ravel())
        bag = rng.standard_normal((side * side, width)) + np.outer(is_tumour, tumour)
        return bag, {"report": f"Breast: invasive {SUBTYPES[name]} carcinoma.", "subtype": name}

    return _write(folder, cases, draw)


def shuffle_features(folder, into):
    """Copies of the feature files, dealt out at random among their names."""
    files = sorted(Path(folder).iterdir())
    for file, other in zip(files, np.random.default_rng(0).permutation(files), strict=True):
        shutil.copy(other, Path(into, file.name))


def answers(checkpoint, data, *, max_new_tokens=400, **options):
    """What a checkpoint gives for each test case, by id."""
    (model,) = open_models(checkpoint, ModelOptions(**options))
    bags = Bags(store=data.store, keys={case.id: case.features for case in data.cases})
    requests = [
        Request(
            id=case.id,
            messages=[
                {"role": "user", "content": [{"type": "features", "id": case.id, "stamp": ""}]}
            ],
            max_new_tokens=max_new_tokens,
            bags=bags,
        )
        for case in data.split("test")
    ]
    return {result.id: result for result in model.generate(requests)}


def _write(folder, cases, draw):
    features, reports = Path(folder, "features"), Path(folder, "reports.csv")
    features.mkdir(parents=True)
    rows = []
    for number, split in enumerate(np.repeat(["train", "val", "test"], cases)):
        bag, cells = draw()
        np.save(features / f"slide{number}.npy", bag.astype(np.float32))
        rows.append({"id": f"slide{number}", "patient": f"p{number}", "split": split, **cells})
    with reports.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return load_dataset(reports, features=features)
