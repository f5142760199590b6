"""Whether the five generators and five classifiers learn, on generated bags and on lung-hif.

    python benchmarks/migen_learning.py findings | arrangement | lung-hif

findings and arrangement are synthetic (tests/bags.py), and scored on unseen bags. `shuffled` gives
each test bag another's answer, which shows what guessing scores. lung-hif is real, and lies under
ICL_EVAL_TEST_DATA (default ../shared/data); its bags are one vector, so it is only a smoke test.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from common import DATA

ROOT = Path(__file__).absolute().parents[1]
sys.path.insert(0, str(ROOT))


from icl_eval.data.labels import read_labels  # noqa: E402
from icl_eval.metrics.labels.scores import label_in_report, score_labels  # noqa: E402
from icl_eval.models.classifiers.network import CLASSIFIERS  # noqa: E402
from icl_eval.models.generators.network import GENERATORS  # noqa: E402
from icl_eval.training.api import train  # noqa: E402
from tests.bags import answers, arrangement_bags, finding_bags  # noqa: E402

CASES = (400, 50, 200)
SHARED = {"width": 64, "batch_size": 8, "learning_rate": 1e-3, "dtype": "float32", "epochs": 12}
GENERATOR = SHARED | {"feed_forward": 64}


def texts(checkpoint, data) -> dict[str, str]:
    return {id_: result.text for id_, result in answers(checkpoint, data).items()}


def show(data, column: str, arms: dict[str, dict[str, str]]) -> None:
    truth = read_labels(data, column)
    first = next(iter(arms))
    ids = list(arms[first])
    shuffled = dict(zip([*ids[1:], ids[0]], arms[first].values(), strict=True))
    stated = {
        name: {id_: label_in_report(text, column, set(truth.values())) for id_, text in arm.items()}
        for name, arm in (arms | {f"{first}, shuffled": shuffled}).items()
    }
    patients = {case.id: case.patient for case in data.cases}
    print(score_labels(column, stated, truth, patients).table().round(3).to_string(index=False))
    print(flush=True)


def findings(folder: Path) -> None:
    data = finding_bags(folder, cases=CASES, patches=(50, 100), width=32, marked=8)
    written = {k: texts(train(k, data, out=folder / k, **GENERATOR), data) for k in GENERATORS}
    for column in ("subtype", "her2"):
        classified = {
            kind: texts(train(kind, data, out=folder / column / kind, label=column, **SHARED), data)
            for kind in CLASSIFIERS
        }
        show(data, column, written | classified)


def arrangement(folder: Path) -> None:
    data = arrangement_bags(folder, cases=CASES, side=8, nest=3, width=32)
    arms = {
        f"{kind}, seed {seed}": texts(
            train(kind, data, out=folder / f"{kind}{seed}", seed=seed, **GENERATOR), data
        )
        for kind in ("migen", "transformer")
        for seed in range(2)
    }
    show(data, "subtype", arms)


def lung_hif(folder: Path) -> None:
    from icl_eval.data.dataset import load_dataset

    reports, features = (DATA.absolute() / "lung-hif" / f"{n}.csv" for n in ("reports", "features"))
    data = load_dataset(reports, features=features, splits="70,10,20")
    brief = {"learning_rate": 3e-3, "epochs": 5}
    for kind in GENERATORS:
        train(kind, data, out=folder / kind, layers=1, max_tokens=100, **GENERATOR | brief)
    for kind in CLASSIFIERS:
        train(kind, data, out=folder / kind, label="category", **SHARED | brief)
    models = [f"--model={kind}" for kind in (*GENERATORS, *CLASSIFIERS)]
    options = [
        "--features",
        features,
        "--splits",
        "70,10,20",
        "--label",
        "category",
        "--out",
        "run",
    ]
    command = [sys.executable, "-m", "icl_eval", "run", reports, *options, *models]
    subprocess.run(command, cwd=folder, check=True)


def main() -> None:
    tasks = {"findings": findings, "arrangement": arrangement, "lung-hif": lung_hif}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=tasks)
    with tempfile.TemporaryDirectory() as folder:
        tasks[parser.parse_args().task](Path(folder))


if __name__ == "__main__":
    main()
