"""A report for one new slide, from a saved index."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.asking import Asker, Question
from icl_eval.backbones.loading import ModelSpec, open_models
from icl_eval.backbones.protocol import Failure
from icl_eval.data.case import Case
from icl_eval.data.features.bags import Bags
from icl_eval.data.features.formats import is_feature_file
from icl_eval.data.features.sources import open_features
from icl_eval.data.features.store import Origin, describe_origin, origins_conflict
from icl_eval.data.identity.patients import known_patient
from icl_eval.data.prediction import VisualMode
from icl_eval.data.slide_files import SlideFile, find_slides
from icl_eval.experiment.cohort import stated_origin
from icl_eval.experiment.folder import claim
from icl_eval.experiment.roster import Roster, load_templates
from icl_eval.experiment.settings import Settings
from icl_eval.prompting.composer import Composer, Visuals, as_pixels, as_tokens, no_visuals
from icl_eval.retrieval.saved import SavedIndex, open_index
from icl_eval.retrieval.selection import Examples, Retriever
from icl_eval.retrieval.vectors import Vector, vectors_from_features, vectors_from_slides
from icl_eval.support.documents import validated
from icl_eval.support.errors import CaseError, InputError, count, some
from icl_eval.support.files import StrPath
from icl_eval.support.processes import processes

DEFAULT_K = 3
NEW_SLIDE = ""  # Its id in prompts; no pool case can have it.
SETTINGS = {
    *("select", "prompt", "seed", "encoder", "mpp", "example_words", "max_new_tokens", "dtype"),
    *("device", "trust_remote_code", "base_url", "timeout", "text_only"),
}
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class GeneratedReport:
    text: str
    examples: Examples
    visual_mode: VisualMode
    finish: str

    def to_dict(self) -> dict[str, Any]:
        return {
            "report": self.text,
            "examples": [
                {"id": case.id, "similarity": similarity, "report": case.report}
                for case, similarity in self.examples
            ],
            "visual_mode": self.visual_mode,
            "finish": self.finish,
        }


def generate(
    slide: StrPath,
    *,
    index: StrPath | SavedIndex,
    model: ModelSpec,
    k: int | None = None,
    patient: str | None = None,
    features: StrPath | None = None,
    **settings: Any,
) -> GeneratedReport:
    """`slide` is a slide or a feature file. With `features` too, they drive retrieval."""
    processes().require_one("generate")
    if unknown := settings.keys() - SETTINGS:
        raise InputError(f"Not a setting of generate: {some(unknown)}. Known: {sorted(SETTINGS)}.")
    checked = validated(Settings, {**settings, "k": k}, "Settings")
    checked = checked.with_lengths_for(checked.scorer().words)
    saved = index if isinstance(index, SavedIndex) else open_index(Path(index))
    path = Path(slide)
    file = None if is_feature_file(path) else _one_slide(path)
    query = Case(
        id=file.name if file else path.stem,
        report="",
        patient=known_patient(patient or "", path.name) or str(path.absolute()),
        slides=(file.path,) if file else (),
    )
    (backbone,) = open_models(model, checked.model_options())
    roster = Roster.of([backbone], {}, {}, has_slides=bool(file and saved.views))
    templates = load_templates(checked.prompt[:1])
    template = roster.template(backbone.name, next(iter(templates)), templates)
    bag, vector = _features(query, features or (None if file else path), saved, checked)
    query = replace(query, slide_vectors=(bag.mean(axis=0, dtype=np.float64),))
    retriever = _retriever(query, vector, saved, checked.seed)
    k = min(DEFAULT_K, int(retriever.exclusions.available()[0])) if k is None else k
    k = k if backbone.takes_examples else 0
    retriever.exclusions.require(k)
    (examples,) = retriever.select(checked.select[0], k)
    cases = [example.case for example in examples]

    mode = roster.records[backbone.name].visual_mode
    template.check(k=k, sees_slides=mode != "none")
    visuals: Visuals = no_visuals
    bags = None
    if mode == "pixels":
        from icl_eval.slides.views import make_views

        views = make_views(query.slides, mpp=checked.mpp, **saved.view_options)
        visuals = as_pixels({**saved.views, NEW_SLIDE: views})
    elif backbone.checkpoint is not None:
        backbone.checkpoint.require_features(len(vector), saved.origin, str(slide))
        bags = Bags.of({NEW_SLIDE: bag} | saved.read_bags(cases))
        visuals = as_tokens(bags)
    assert checked.example_words and checked.max_new_tokens
    composer = Composer(template=template, visuals=visuals, example_words=checked.example_words)
    question = Question(
        messages=lambda shown: composer.messages(NEW_SLIDE, cases[:shown]),
        examples=k,
        max_new_tokens=checked.max_new_tokens,
        group="",
        label="",
    )
    with claim(None) as scratch, closing(backbone):
        answers = AnswerLog(scratch.answers)
        asker = Asker(model=backbone, fingerprint="", reusable=False, answers=answers, bags=bags)
        ((_, (shown, answer)),) = asker.ask([question])
    if isinstance(answer, Failure):
        raise CaseError(f"No report for {slide}: {answer.reason}")
    if shown < k:
        log.warning("Only %d of %d examples fit the model's context.", shown, k)
    return GeneratedReport(
        text=answer.text, examples=examples[:shown], visual_mode=mode, finish=answer.finish
    )


def _one_slide(path: Path) -> SlideFile:
    found = find_slides(path)
    if len(found) != 1:
        raise InputError(f"{path} holds {len(found)} slides. Give one slide or feature file.")
    return found[0]


def _features(
    query: Case, features: StrPath | None, saved: SavedIndex, settings: Settings
) -> tuple[NDArray[np.float32], Vector]:
    """The slide's patches, and their pooled vector."""
    source, pooling = features or query.slides[0], saved.recipe.pooling
    if features is not None:
        store = open_features(features)
        if len(store.names) != 1:
            raise InputError(f"{features} holds {len(store.names)} slides' features. Give one.")
        _require_same_encoder(stated_origin(store.origin, settings.encoder), saved, source)
        found = vectors_from_features([replace(query, features=tuple(store.names))], store, pooling)
    elif "revision" not in saved.origin:
        raise InputError(
            f"The index in {saved.folder} holds features from {describe_origin(saved.origin)}, "
            f"made by another program. Extract {source}'s the same way, and give --features FILE."
        )
    else:
        from icl_eval.slides.feature_cache import SlideEmbedder

        tiles = saved.recipe.tiles_like(saved.origin, settings.encoder)
        embedder = SlideEmbedder(
            tiles, mpp=settings.mpp, dtype=settings.dtype, device=settings.device
        )
        _require_same_encoder(stated_origin(embedder.identity, settings.encoder), saved, source)
        found = vectors_from_slides([query], embedder, pooling)
    if found.failures:
        raise CaseError(found.failures[query.id])
    vector = found.vectors[query.id]
    if len(vector) != (width := saved.index.units.shape[1]):
        raise InputError(
            f"{source} has features of width {len(vector)}, and the index in {saved.folder} has "
            f"{width}. Use the index's encoder, {describe_origin(saved.origin)}."
        )
    return found.bags.read(query.id), vector


def _require_same_encoder(origin: Origin, saved: SavedIndex, source: StrPath) -> None:
    ours, theirs = saved.origin.get("encoder"), origin.get("encoder")
    if not origins_conflict(origin, saved.origin) and (ours is None) == (theirs is None):
        return
    fix = "Extract its features with the index's encoder."
    if theirs is None:
        fix = f"If it is the same one, say so with --encoder {ours}."
    elif ours is None:
        fix = f"If it is the same one, build the index with --encoder {theirs}."
    raise InputError(
        f"{source} has features from {describe_origin(origin)}, and the index in {saved.folder} "
        f"from {describe_origin(saved.origin)}. {fix}"
    )


def _retriever(query: Case, vector: Vector, saved: SavedIndex, seed: int) -> Retriever:
    """Bars the stated patient, and the patient of a pool slide that is this one."""
    pool = saved.pool_for(query, vector)
    log.info(
        "Barred as the slide's own patient: %s.",
        count(sum(c.patient == query.patient for c in pool), "pool case"),
    )
    return Retriever(
        pool=pool,
        index=saved.index,
        queries=[query],
        query_vectors=vector[np.newaxis],
        exclude="patient",
        seed=seed,
    )
