import pytest

from tests.cohorts import write_cohort


@pytest.fixture
def data(tmp_path):
    return write_cohort(tmp_path / "data", cases=6, images=True)


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    from icl_eval.backbones.local.weights import Weights  # The other tests here need no torch.
    from tests import tiny_models

    def make(family, **changes):
        folder = tiny_models.save_model(family, tmp_path / family, **changes)
        if family in tiny_models.WITH_VIDEO:
            monkeypatch.setattr(
                Weights, "load_processor", lambda _: tiny_models.load_processor(folder)
            )
        return folder

    return make
