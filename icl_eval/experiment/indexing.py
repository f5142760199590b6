"""The stages of a run that are worth keeping on their own: patch features, and a saved index."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from icl_eval.data.case import Case
from icl_eval.data.dataset import Dataset, load_dataset
from icl_eval.data.features.folder import FeatureFolder
from icl_eval.data.identity.slides import sketch
from icl_eval.experiment.cohort import Cohort
from icl_eval.experiment.settings import IndexSettings
from icl_eval.retrieval.index import SlideIndex
from icl_eval.retrieval.saved import VIEWS, SavedIndex
from icl_eval.retrieval.vectors import identified
from icl_eval.support.documents import validated
from icl_eval.support.files import StrPath
from icl_eval.support.locks import claim_folder
from icl_eval.support.processes import processes

if TYPE_CHECKING:
    from icl_eval.slides.feature_folder import EmbedResult


def embed(
    slides: StrPath, *, out: StrPath, reports: StrPath | None = None, **settings: Any
) -> "EmbedResult":
    """Write patch features, one .h5 file a slide. See `IndexSettings`.

    `reports` is needed only for its `mpp` column, or where its ids are folders.
    """
    from icl_eval.slides import feature_folder

    checked = validated(IndexSettings, settings, "Settings")
    hardware = checked.model_dump(include={"mpp", "dtype", "device"})
    data = load_dataset(reports, slides=slides) if reports else None
    recipe = checked.recipe().tiles
    return feature_folder.embed(slides, out=out, recipe=recipe, data=data, **hardware)


def build_index(data: Dataset, *, out: StrPath, **settings: Any) -> SavedIndex:
    """Index the train split, or every case if there are no splits. See `IndexSettings`."""
    data.require_one_feature_set("index")
    checked = validated(IndexSettings, settings, "Settings")
    with claim_folder(Path(out)) as folder:
        saved = _index(identified(data), folder, checked)
        if processes().is_main:
            saved.save()
    return saved


def _index(data: Dataset, folder: Path, checked: IndexSettings) -> SavedIndex:
    recipe, options = checked.recipe(), checked.view_options()
    cohort = Cohort.of(data, queries=()).with_vectors(data, checked)
    if data.sources.slides:
        cohort = cohort.with_views(cohort.pool, into=folder / VIEWS, mpp=checked.mpp, **options)
    assert cohort.bags is not None
    return SavedIndex(
        folder=folder,
        pool=tuple(
            replace(case, slide_names=_file_names(case, data), features=cohort.bags.keys[case.id])
            for case in cohort.pool
        ),
        index=SlideIndex.build(cohort.matrix(cohort.pool), recipe),
        recipe=recipe,
        origin=cohort.origin,
        views=cohort.views,
        view_options=options,
        failures=cohort.failures,
        notes=cohort.notes,
        feature_table=None
        if isinstance(cohort.bags.store, FeatureFolder)
        else str(data.sources.features),
        sketches=sketch(cohort.pool, range(len(cohort.pool))),
    )


def _file_names(case: Case, data: Dataset) -> tuple[str, ...]:
    """Lets `generate` recognise a slide that is already in the pool."""
    of_features = [data.store.names.get(key, key) for key in case.features] if data.store else []
    return tuple(dict.fromkeys([*(slide.stem for slide in case.slides), *of_features]))
