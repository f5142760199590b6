import pytest
from sklearn.metrics import f1_score

from icl_eval.data.labels import read_labels
from icl_eval.models.classifiers.network import CLASSIFIERS
from icl_eval.support.errors import InputError
from icl_eval.training.api import train
from tests.bags import answers, finding_bags

QUICK = {"width": 32, "epochs": 3, "batch_size": 8, "learning_rate": 5e-3, "dtype": "float32"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return finding_bags(tmp_path_factory.mktemp("bags"))


def labels_file(folder, labels):
    lines = [f"p{number},{label}\n" for number, label in labels.items()]
    (folder / "labels.csv").write_text("patient,group\n" + "".join(lines))
    return folder / "labels.csv"


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_it_reaches_an_f1_of_090_on_unseen_slides(kind, data, tmp_path):
    given = answers(train(kind, data, out=tmp_path, label="HER2", **QUICK), data)
    truth = read_labels(data, "her2")
    texts = [each.text for each in given.values()]
    assert f1_score([truth[id_] for id_ in given], texts, average="macro") >= 0.9


@pytest.mark.parametrize(
    ("label", "labels", "message"),
    [
        (None, None, "Give --label"),
        ("grade", None, "no column 'grade'"),
        ("group", {0: "a", 1: "b", 140: "rare"}, "No training case .* rare"),
        ("group", {0: "a", 1: "A"}, "two classes"),
    ],
)
def test_bad_labels_are_named_before_training(data, tmp_path, label, labels, message):
    file = labels and labels_file(tmp_path, labels)
    with pytest.raises(InputError, match=message):
        train("abmil", data, out=tmp_path / "m", label=label, labels=file, **QUICK)
    assert not (tmp_path / "m").exists()


def test_other_labels_do_not_resume_a_training(data, tmp_path):
    settings = QUICK | {"out": tmp_path / "m", "label": "group"}
    train("max-pool", data, labels=labels_file(tmp_path, {0: "a", 1: "b"}), **settings)
    with pytest.raises(InputError, match="another --out"):
        train("max-pool", data, labels=labels_file(tmp_path, {0: "b", 1: "a"}), **settings)
