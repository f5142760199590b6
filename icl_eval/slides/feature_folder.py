"""The `embed` job: a folder of slides to a folder of feature files."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from icl_eval.data.dataset import Dataset
from icl_eval.data.matching import names_given
from icl_eval.data.slide_files import READABLE_SUFFIXES, TIFF_SUFFIXES, list_slides
from icl_eval.slides import tiling
from icl_eval.slides.feature_cache import NO_FINGERPRINT, Outcome, SlideEmbedder
from icl_eval.slides.feature_file import Header, read_coords, read_header
from icl_eval.slides.reader import assumed_resolution, checked_stamp, open_slide
from icl_eval.slides.recipe import TileRecipe
from icl_eval.support.errors import CaseError, InputError, some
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
    data: Dataset | None = None,
    mpp: float | None = None,
    dtype: Precision | None = None,
    device: str | None = None,
) -> EmbedResult:
    """Write `out/<name>.h5` for each slide. Calling it again does only what is left.

    `data` gives slides their resolutions, and says whether folders are cases. Launched processes
    share the slides, and each returns the whole result.
    """
    out, cases = Path(out), data.cases if data else ()
    names = _file_names(Path(slides), out, names_given(cases))
    targets = {path: out / f"{name}.h5" for path, name in names.items()}
    by_case = dict(pair for case in cases for pair in case.listed_mpp)
    listed = {path: by_case[path.absolute()] for path in names if path.absolute() in by_case}
    embedder = SlideEmbedder(recipe, mpp=mpp, dtype=dtype, device=device)
    if out.is_file():
        raise InputError(f"{out} is a file. Give --out a folder.")
    out.mkdir(parents=True, exist_ok=True)
    if processes().is_main:
        _move_into_folders(targets, out)
    processes().wait()
    defaults = {file: None if path in listed else mpp for path, file in targets.items()}
    headers = _existing(out, defaults, embedder)
    reusable = headers if embedder.reusable else {}
    waiting = [
        path
        for path, file in targets.items()
        if file not in reusable
        or not _is_current(path, file, reusable[file], recipe, mpp, listed.get(path))
    ]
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
            log.info("%s or its tiles have changed or moved, so %s is replaced.", slide, target)
        with replacing(target) as scratch:
            shutil.copyfile(outcome, scratch)

    embedder.embed(processes().share(waiting), listed_mpp=listed, on_done=deliver)
    reasons = dict(processes().gather(failed))
    return EmbedResult(
        files={name: targets[path] for path, name in names.items() if path not in reasons},
        failures={name: reasons[path] for path, name in names.items() if path in reasons},
    )


def _file_names(root: Path, out: Path, asked: set[str]) -> dict[Path, str]:
    """What each slide's features are called: its name, with its folders where those tell."""
    listing = list_slides(root, named=asked)
    if listing.set_aside:
        aside = (f"{file.path} ({what})" for file, what in listing.set_aside)
        log.info("Not slides, and never read: %s.", some(aside))
    if not listing.slides:
        suffixes = " ".join(sorted(READABLE_SUFFIXES))
        raise InputError(f"{root} holds no slides. Give a folder with any of {suffixes}.")
    top = root if root.is_dir() else root.parent
    flat = {slide.path: slide.name for slide in listing.slides}
    nested = {path: path.parent.relative_to(top) / name for path, name in flat.items()}
    # File systems on macOS and Windows ignore letter case.
    names_repeat = len({name.casefold() for name in flat.values()}) < len(flat)
    folders_tell = any(
        (name.name not in asked and asked.intersection(name.parts)) or (out / f"{name}.h5").exists()
        for name in nested.values()
        if name.parent.parts
    )
    if not (names_repeat or folders_tell):
        return flat
    taken: dict[str, Path] = {}
    for path, name in nested.items():
        if (other := taken.setdefault(str(name).casefold(), path)) != path:
            raise InputError(
                f"{other} and {path} would both be written to {name}.h5. "
                "Rename one, or embed them into separate folders."
            )
    return {path: name.as_posix() for path, name in nested.items()}


def _move_into_folders(targets: Mapping[Path, Path], out: Path) -> None:
    """Features that were written before names came to repeat would otherwise be there twice."""
    for slide, target in targets.items():
        earlier = out / target.name
        if not target.exists() and earlier.exists() and _is_of(slide, read_header(earlier) or {}):
            target.parent.mkdir(parents=True, exist_ok=True)
            earlier.replace(target)


def _existing(
    out: Path, targets: Mapping[Path, float | None], embedder: SlideEmbedder
) -> dict[Path, Header]:
    """The headers of the whole files in `out`. Refuses to mix with or replace other features.

    `targets` has the files to be written, each with the --mpp that applies to it.
    """
    headers = {}
    for file in sorted({*out.glob("*.h5"), *targets}):
        if (header := read_header(file)) is None:
            continue
        if "slide_stamp" not in header:
            raise InputError(f"{file} was not written by `embed`. Give --out another folder.")
        wanted = dict(embedder.settings)
        unknown = str(header.get("revision")).startswith(NO_FINGERPRINT)
        if file in targets and unknown and not embedder.reusable:
            del wanted["revision"]  # It is about to be replaced.
        if (mpp := targets.get(file)) is not None and "assumed_mpp" in header:
            wanted["assumed_mpp"] = mpp
        for name, value in wanted.items():
            if header.get(name) != value:
                raise InputError(
                    f"{file} was made with {name} {header.get(name)}, not {value}. "
                    "Give --out another folder, or delete the old features."
                )
        headers[file] = header
    return headers


def _is_of(slide: Path, header: Header) -> bool:
    try:
        return header.get("slide_stamp") == checked_stamp(slide)
    except CaseError:
        return False


def _is_current(
    path: Path,
    file: Path,
    header: Header,
    recipe: TileRecipe,
    mpp: float | None,
    listed: float | None,
) -> bool:
    if not _is_of(path, header):
        return False
    assumed = assumed_resolution(path, mpp, listed) or header.get("assumed_mpp")
    if header.get("tiling_version") == tiling.VERSION:
        states_its_own = header["slide_mpp"] and "assumed_mpp" not in header
        return bool(states_its_own) or assumed == header.get("assumed_mpp")
    if path.suffix.lower() in TIFF_SUFFIXES:
        return False  # Earlier rules could take its pixels from one plane, or from its label.
    # Many other slides had the same tiles under earlier rules.
    try:
        slide = open_slide(path, mpp=float(assumed) if assumed else None, listed=listed)
        now = tiling.tile_slide(slide, recipe)
    except CaseError:
        return False
    same_window = np.array_equal(now.window, header["window"])
    return same_window and np.array_equal(now.coords, read_coords(file))
