import subprocess
import sys

import pytest

from icl_eval.metrics.clinical.entities import load_entity_extractor
from icl_eval.support.errors import InputError


def test_lexicon_entities_are_concepts_of_every_kind():
    texts = [
        "Oesophagectomy. Oesophagus: well-differentiated SCC, p40 positive, no necrosis, pT2N0.",
        "",
        "Gleason 3+4",
    ]
    assert load_entity_extractor(None).entities(texts) == [
        {"esophagectomy", "esophagus", "grade 1", "squamous cell carcinoma", "p40", "necrosis"}
        | {"pT2", "pN0"},
        set(),
        {"Gleason 3+4"},
    ]


def test_the_default_path_imports_nothing_heavy():
    code = (
        "import sys; from icl_eval.metrics.clinical import agreement, entities, table;"
        "entities.load_entity_extractor(None).entities(['lung']);"
        "agreement.clinical_agreement(['lung'], ['lung']);"
        "assert not {'torch', 'transformers', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_model_finds_entities_past_its_window():
    extractor = load_entity_extractor("dslim/bert-base-NER")
    long = "She lives in Paris. " + "The sample was fixed and cut. " * 90 + "It went to New York."

    assert extractor.entities([long, "", "It went to Berlin."]) == [
        {"paris", "new york"},
        set(),
        {"berlin"},
    ]
    assert extractor.signature.startswith("ner:dslim/bert-base-NER@")


def test_a_model_with_no_trained_head_is_refused():
    with pytest.raises(InputError, match="no trained token-classification head"):
        load_entity_extractor("google-bert/bert-base-cased")
