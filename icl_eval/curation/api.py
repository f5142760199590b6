"""`curate`: from a folder of report PDFs to a table that `run` reads."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from icl_eval.backbones.answers import AnswerLog
from icl_eval.backbones.fetcher import AnswerFetcher
from icl_eval.backbones.loading import ModelSpec, open_models
from icl_eval.backbones.protocol import Model, ModelOptions
from icl_eval.curation.classifier import fit_classifier
from icl_eval.curation.cleaning import clean_pages
from icl_eval.curation.pairing import Pairing, apply_mapping, pair_with_slides
from icl_eval.curation.quality import Classifier, check_summary, unusable
from icl_eval.curation.reading import PAGE_BREAK, Pages, read_sources
from icl_eval.curation.sources import Source, find_sources
from icl_eval.curation.summaries import Summariser, Summary, load_summary_prompt
from icl_eval.curation.tables import (
    Rejection,
    assign_splits,
    check_destination,
    write_rejections,
    write_reports,
)
from icl_eval.curation.workspace import Workspace
from icl_eval.data.reports import MAX_REPORT_CHARACTERS
from icl_eval.data.splits import SplitSpec
from icl_eval.support.errors import CaseError, InputError
from icl_eval.support.files import StrPath
from icl_eval.support.hardware import Precision
from icl_eval.support.locks import claim_folder
from icl_eval.support.processes import processes
from icl_eval.support.progress import track

log = logging.getLogger(__name__)
Texts = dict[str, str]  # By the id of the source.


@dataclass(frozen=True, slots=True, kw_only=True)
class Curated:
    table: Path
    rejected_table: Path
    stages: Path  # The folder with each stage's text.
    ids: tuple[str, ...]  # Of the table's rows.
    rejected: tuple[Rejection, ...]

    @property
    def failures(self) -> tuple[Rejection, ...]:
        """Reports that could not be read or summarised. The next run tries them again."""
        return tuple(rejection for rejection in self.rejected if rejection.is_failure)


def curate(
    pdfs: StrPath,
    *,
    out: StrPath,
    ocr: Literal["auto", "always"] = "auto",
    workers: int | None = None,
    slides: StrPath | None = None,
    mapping: StrPath | None = None,
    all_slides: bool = False,
    splits: SplitSpec | None = None,
    seed: int = 0,
    model: ModelSpec | None = None,
    prompt: StrPath | None = None,
    labels: StrPath | None = None,
    max_new_tokens: int = 512,
    dtype: Precision | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    base_url: str | None = None,
    timeout: float = 600,
) -> Curated:
    """Write the reports to `out`, and whatever is left out, with the reason, to a table beside it.

    `pdfs` is a folder of PDFs, one PDF, or a table of text. Call it again to resume.
    """
    processes().require_one("curate")
    out = Path(out)
    if ocr not in ("auto", "always"):
        raise InputError(f"--ocr {ocr}: give auto or always.")
    if max_new_tokens < 1 or (workers is not None and workers < 1):
        raise InputError("--max-new-tokens and --workers must be at least 1.")
    if model is None and (prompt or labels):
        raise InputError("--prompt and --labels are for summaries. Give --model as well.")
    if out.resolve() in [Path(path).resolve() for path in (pdfs, mapping, labels) if path]:
        raise InputError(f"--out {out} is also an input. Give another name.")
    check_destination(out)
    sources = find_sources(Path(pdfs))
    if mapping:
        sources = apply_mapping(sources, Path(mapping))
    pairing = pair_with_slides(sources, Path(slides) if slides else None, all_slides=all_slides)
    if splits and pairing.pairs:
        assign_splits(pairing.pairs, {}, splits, seed)  # Refuses bad shares before hours of OCR.
    template = load_summary_prompt(prompt or "pathtext")
    classifier = fit_classifier(Path(labels)) if labels else None
    options = ModelOptions(
        dtype=dtype,
        device=device,
        trust_remote_code=trust_remote_code,
        base_url=base_url,
        timeout=timeout,
        text_only=True,
    )
    writer = _open_writer(model, options)

    paired = [source for source in sources if source not in pairing.reports_left]
    with claim_folder(out.with_suffix(".curation")) as folder:
        workspace = Workspace(folder)
        pages = read_sources(paired, workspace, always_ocr=ocr == "always", workers=workers)
        texts, rejected = _clean(paired, pages, workspace)
        reports = texts
        if writer:
            fetcher = AnswerFetcher(writer, AnswerLog(folder / "answers"))
            summariser = Summariser(fetcher=fetcher, prompt=template, max_new_tokens=max_new_tokens)
            with closing(writer):
                summaries = summariser.summarise(texts)
            reports, flawed = _check(paired, texts, summaries, classifier, workspace)
            rejected += flawed
        else:
            workspace.show("summary", {})
        rejected += _unpaired(pairing)
        kept = [pair for pair in pairing.pairs if pair.source.id in reports]
        drawn, notes = assign_splits(kept, texts, splits, seed) if splits and kept else ({}, [])
        for note in notes:
            log.warning("%s", note)
        rejected_table = out.with_suffix(".rejected.csv")
        write_rejections(rejected_table, rejected)
        write_reports(out, kept, reports, drawn)
    return Curated(
        table=out,
        rejected_table=rejected_table,
        stages=folder,
        ids=tuple(pair.id for pair in kept),
        rejected=tuple(rejected),
    )


def _open_writer(spec: ModelSpec | None, options: ModelOptions) -> Model | None:
    models = open_models(spec, options)
    if len(models) > 1 or any(model.checkpoint for model in models):
        raise InputError("Give --model one language model. A checkpoint from `train` reads slides.")
    return models[0] if models else None


def _clean(
    sources: Sequence[Source], pages: Pages, workspace: Workspace
) -> tuple[Texts, list[Rejection]]:
    raw, texts, rejected = {}, {}, []
    for source in track(sources, "Cleaning"):
        found = pages[source.id]
        if isinstance(found, CaseError):
            reason = str(found)
        elif sum(map(len, found)) + len(found) > MAX_REPORT_CHARACTERS:
            reason = f"The text is over the limit of {MAX_REPORT_CHARACTERS:,} characters."
        else:
            raw[source.id], text = PAGE_BREAK.join(found), clean_pages(found)
            if any(map(str.isalpha, text)):
                texts[source.id] = text
                continue
            reason = f"The {'PDF' if source.pdf else 'row'} is blank: it has no report text."
        rejected.append(Rejection(id=source.id, source=source.where, stage="text", reason=reason))
    workspace.show("raw", raw)
    workspace.show("clean", texts)
    return texts, rejected


def _check(
    sources: Sequence[Source],
    texts: Mapping[str, str],
    summaries: Mapping[str, Summary | CaseError],
    classifier: Classifier | None,
    workspace: Workspace,
) -> tuple[Texts, list[Rejection]]:
    written, kept, rejected = {}, {}, []
    for source in track([source for source in sources if source.id in texts], "Checking"):
        id_, where, parts = source.id, source.where, summaries[source.id]
        if isinstance(parts, CaseError):
            rejected.append(Rejection(id=id_, source=where, stage="summary", reason=str(parts)))
            continue
        summary = written[id_] = "\n".join(part.text.strip() for part in parts)
        flaws = [flaw for part in parts if (flaw := unusable(part.text, part.finish))]
        flaws = flaws or check_summary(texts[id_], summary, classifier=classifier)
        if flaws:
            reason = " ".join(dict.fromkeys(flaws))
            rejected.append(
                Rejection(id=id_, source=where, stage="quality", reason=reason, summary=summary)
            )
        else:
            kept[id_] = summary
    workspace.show("summary", written)
    return kept, rejected


def _unpaired(pairing: Pairing) -> Iterator[Rejection]:
    for source, reason in pairing.reports_left.items():
        yield Rejection(id=source.id, source=source.where, stage="pairing", reason=reason)
    for slide, reason in pairing.slides_left.items():
        yield Rejection(id=Path(slide).stem, source=slide, stage="pairing", reason=reason)
