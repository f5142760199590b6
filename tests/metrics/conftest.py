import json
import shutil

import pytest

from tests.arms import make_row


@pytest.fixture(scope="session")
def expected_pairs(real_data):
    lines = (real_data / "expected" / "first100.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


@pytest.fixture(scope="session")
def nltk_wordnet(real_data, tmp_path_factory):
    import nltk
    from nltk.corpus import wordnet

    folder = tmp_path_factory.mktemp("nltk_data")
    # NLTK seeks for every synset, which is very slow inside a zip file.
    shutil.unpack_archive(real_data / "nltk_data" / "corpora" / "wordnet.zip", folder / "corpora")
    nltk.data.path.insert(0, str(folder))
    wordnet.ensure_loaded()
    return wordnet


@pytest.fixture
def arm():
    """Rows of one arm over 40 patients; the first `right` words of each prediction are right."""

    def rows(name, right=5, cases=range(40), **fields):
        def row(case):
            words = [f"w{case}x{place}" for place in range(12)]
            kept = right + case % 3
            values = {
                "prediction": " ".join(words[:kept] + ["wrong"] * (12 - kept)),
                "reference": " ".join(words),
                "patient": f"p{case}",
            }
            return make_row(name, id=f"c{case}", **values | fields)

        return [row(case) for case in cases]

    return rows
