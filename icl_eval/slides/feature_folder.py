"""The `embed` job: a folder of slides to a folder of feature files."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from icl_eval.data.slide_files import SLIDE_SUFFIXES, SlideFile, find_slides
from icl_eval.slides.feature_cache import NO_FINGERPRINT, Outcome, SlideEmbedder
from icl_eval.slides.feature_file import Header, read_header
from icl_eval.slides.reader import checked_stamp
from icl_eval.slides.recipe import TileRecipe
from icl_eval.support.errors import CaseError, InputError
from icl_eval.support.files import StrPath, replacing
from icl_eval.support.hardware import Precision
from icl_eval.support.processes import processes

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, kw_only=True)
class EmbedResult:
    files: dict[str, Path]  # Each slide's name, and its feature file.
    failures: dict[str, str]  # Each other slide's name, and the reason.


def embed(
    slides: StrPath,
    *,
    out: StrPath,
    recipe: TileRecipe,
    mpp: float | None = None,
    dtype: Precision | None = None,
    device: str | None = None,
) -> EmbedResult:
    """Write `out/<name>.h5` for each slide. Calling it again does only what is left.

    Launched processes share the slides, and each returns the whole result.
    """
    found = _distinct_slides(Path(slides))
    targets = {slide.path: Path(out, f"{slide.name}.h5") for slide in found}
    embedder = SlideEmbedder(recipe, mpp=mpp, dtype=dtype, device=device)
    if Path(out).is_file():
        raise InputError(f"{out} is a file. Give --out a folder.")
    Path(out).mkdir(parents=True, exist_ok=True)
    headers = _existing(Path(out), set(targets.values()), embedder, mpp)
    reusable = headers if embedder.reusable else {}
    waiting = [path for path, file in targets.items() if not _is_current(path, reusable.get(file))]
    # Agreeing on one list before any process writes keeps the shares even on a resumed job.
    waiting = list(dict.fromkeys(processes().gather(waiting)))
    failed: list[tuple[Path, str]] = []

    def deliver(slide: Path, outcome: Outcome) -> None:
        target = targets[slide]
        if isinstance(outcome, CaseError):
            stale = f" {target} is from an earlier version of it." if target in headers else ""
            failed.append((slide, f"{outcome}{stale}"))
            return
        if target in reusable:
            log.info("%s has changed or moved, so %s is replaced.", slide, target)
        with replacing(target) as scratch:
            shutil.copyfile(outcome, scratch)

    embedder.embed(processes().share(waiting), on_done=deliver)
    reasons = dict(processes().gather(failed))
    return EmbedResult(
        files={slide.name: targets[slide.path] for slide in found if slide.path not in reasons},
        failures={slide.name: reasons[slide.path] for slide in found if slide.path in reasons},
    )


def _distinct_slides(root: Path) -> Sequence[SlideFile]:
    found = find_slides(root)
    if not found:
        raise InputError(
            f"{root} holds no slides. Give a folder with any of {' '.join(sorted(SLIDE_SUFFIXES))}."
        )
    named: dict[str, SlideFile] = {}
    for slide in found:
        # File systems on macOS and Windows ignore letter case.
        if (other := named.setdefault(slide.name.casefold(), slide)) is not slide:
            raise InputError(
                f"{other.path} and {slide.path} would both be written to {slide.name}.h5. "
                "Rename one, or embed them into separate folders."
            )
    return found


def _existing(
    out: Path, targets: set[Path], embedder: SlideEmbedder, mpp: float | None
) -> dict[Path, Header]:
    """The headers of the whole files in `out`. Refuses to mix with or replace other features."""
    headers = {}
    for file in sorted(out.glob("*.h5")):
        if (header := read_header(file)) is None:
            continue
        if "slide_stamp" not in header:
            raise InputError(f"{file} was not written by `embed`. Give --out another folder.")
        wanted = dict(embedder.settings)
        unknown = str(header.get("revision")).startswith(NO_FINGERPRINT)
        if file in targets and unknown and not embedder.reusable:
            del wanted["revision"]  # It is about to be replaced.
        if mpp is not None and file in targets and "assumed_mpp" in header:
            wanted["assumed_mpp"] = mpp
        for name, value in wanted.items():
            if header.get(name) != value:
                raise InputError(
                    f"{file} was made with {name} {header.get(name)}, not {value}. "
                    "Give --out another folder, or delete the old features."
                )
        headers[file] = header
    return headers


def _is_current(slide: Path, header: Header | None) -> bool:
    try:
        return header is not None and header["slide_stamp"] == checked_stamp(slide)
    except CaseError:
        return False
