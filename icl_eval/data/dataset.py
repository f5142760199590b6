"""Reports joined with their slides and features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from icl_eval.data.case import Case
from icl_eval.data.feature_sets import named_sets
from icl_eval.data.features.folder import FeatureFolder
from icl_eval.data.features.sources import FeatureSource, describe_features, open_features
from icl_eval.data.features.store import FeatureStore
from icl_eval.data.identity.groups import Link
from icl_eval.data.identity.slides import link, same_files
from icl_eval.data.matching import Matcher, names_given
from icl_eval.data.numerals import as_in_reports
from icl_eval.data.reports import Reports, read_reports
from icl_eval.data.resolutions import listed_resolutions
from icl_eval.data.slide_files import Listing, SlideFile, list_slides
from icl_eval.data.splits import SplitSpec, apply_splits, describe_splits, is_shares
from icl_eval.support.errors import InputError, some
from icl_eval.support.files import StrPath
from icl_eval.support.garbage import collecting_seldom


@dataclass(frozen=True, slots=True, kw_only=True)
class Sources:
    reports: Path
    slides: Path | None
    features: Path | str | None  # A user's store is 'module:attribute', or else '<name>'.
    splits: str | None
    seed: int  # Of drawn splits.


@dataclass(frozen=True, slots=True, kw_only=True)
class Dataset:
    sources: Sources
    cases: tuple[Case, ...] = field(repr=False)
    store: FeatureStore | None = field(repr=False)
    unmatched_files: tuple[str, ...] = field(repr=False)
    # Files among the slides that are never read, each with what it is.
    set_aside: tuple[tuple[SlideFile, str], ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = field(repr=False)
    # With several sets of features: the dataset with each alone, by name. `store` is the first.
    feature_sets: Mapping[str, "Dataset"] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.cases)

    @property
    def has_splits(self) -> bool:
        return any(case.split for case in self.cases)

    @property
    def has_drawn_splits(self) -> bool:
        return bool(self.sources.splits and is_shares(self.sources.splits))

    def described(self) -> dict[str, Any]:
        """Its sources as an experiment file gives them."""
        names = ("reports", "slides", "features", "splits")
        plain = {name: (value := getattr(self.sources, name)) and str(value) for name in names}
        several = [f"{name}={own.sources.features}" for name, own in self.feature_sets.items()]
        return plain | ({"features": several} if several else {})

    def require_one_feature_set(self, command: str) -> None:
        if self.feature_sets:
            raise InputError(f"`{command}` takes one set of features. Give one.")

    def split(self, name: Literal["train", "val", "test"]) -> tuple[Case, ...]:
        """The cases of one split; with no splits, every case."""
        if not self.has_splits and name != "val":
            return self.cases
        cases = tuple(case for case in self.cases if case.split == name)
        if not cases:
            present = sorted({case.split for case in self.cases if case.split})
            file = Path(self.sources.splits or "").name
            unmatched = "".join(f"{n} " for n in self.notes if file and n.startswith(file))
            raise InputError(
                f"{self.sources.reports} has no '{name}' cases "
                f"(splits: {some(present) or 'none'}). {unmatched}"
                "Examples come from train, and queries from test or, with --queries val, from val; "
                "--splits 70,10,20 draws all three."
            )
        return cases

    def linked(self, shared: Iterable[Link]) -> Self:
        """Tie the cases that share a slide. Drawn splits are drawn again, to keep them together."""
        cases, notes = link(self.cases, shared)
        if notes and self.sources.splits and self.has_drawn_splits:
            cases = tuple(apply_splits(list(cases), self.sources.splits, seed=self.sources.seed)[0])
        return replace(self, cases=cases, notes=(*self.notes, *notes))

    def missing_file(self, case: Case) -> str | None:
        """Why the case lacks a file that it needs, if it does."""
        names = some(case.slide_names or [case.id])
        if self.sources.features and not case.features:
            return f"No features for {names} in {self.sources.features}."
        if self.sources.slides and not case.slides:
            asked = names_given([case])
            refused = "".join(
                f" {file.path} is {what}, so it is not read. If it is a scan, rename it."
                for file, what in self.set_aside
                if file.name in asked
            )
            return f"No slide for {names} in {self.sources.slides}.{refused}"
        return None

    def require_files(self) -> None:
        if not (self.sources.slides or self.sources.features):
            raise InputError("Retrieval needs slides or features. Give --slides or --features.")
        if all(self.missing_file(case) for case in self.cases):
            files = some((Path(name).name for name in self.unmatched_files), 3) or "none"
            raise InputError(
                f"No case has its files. {self.missing_file(self.cases[0])} Unmatched: {files}. "
                "Name each file after its case's id, or add a `slide` column."
            )


@collecting_seldom()
def load_dataset(
    reports: StrPath,
    *,
    slides: StrPath | None = None,
    features: FeatureSource | Sequence[FeatureSource] | Mapping[str, StrPath] | None = None,
    splits: SplitSpec | None = None,
    seed: int = 0,
) -> Dataset:
    """Read the reports and find each one's files. No slide or feature bag is loaded yet.

    Several sets of `features`, in a list or by name, are compared in one run.
    """
    sets = named_sets(features)
    first, *others = [*sets.values()] or [None]
    read = read_reports(reports, splits=splits, seed=seed)
    data = _with_files(read, reports, slides, first, splits, seed)
    if not others:
        return data
    each = [data, *(_with_files(read, reports, None, source, splits, seed) for source in others)]
    return replace(data, feature_sets=dict(zip(sets, each, strict=True)))


def _with_files(
    read: Reports,
    reports: StrPath,
    slides: StrPath | None,
    features: FeatureSource | None,
    splits: SplitSpec | None,
    seed: int,
) -> Dataset:
    slides = Path(slides).absolute() if slides else None
    listing = list_slides(slides, named=names_given(read.cases)) if slides else Listing([], [])
    slide_names = {str(file.path): (file.name, *file.aliases) for file in listing.slides}
    slide_matcher = Matcher(slide_names, read.cases, slides)
    resolutions = listed_resolutions(read.rows_with_mpp) if slides else {}
    store, source, keys = None, None, {}
    if features is not None and str(features):
        store, source = open_features(features), describe_features(features)
        keys = _feature_keys(store, source, read.cases)
    cases = tuple(
        replace(
            case,
            slides=tuple(map(Path, slide_matcher.files_of(case))),
            listed_mpp=_listed_mpp(case, slide_matcher, resolutions) if resolutions else (),
            features=keys.get(case.id, ()),
        )
        for case in read.cases
    )
    used = {str(file) for case in cases for file in (*case.slides, *case.features)}
    files = (*slide_names, *(store.names if store else ()))
    return Dataset(
        sources=Sources(
            reports=Path(reports).absolute(),
            slides=slides,
            features=source,
            splits=describe_splits(splits) if splits else None,
            seed=seed,
        ),
        cases=cases,
        store=store,
        unmatched_files=tuple(key for key in files if key not in used),
        set_aside=tuple(listing.set_aside),
        notes=(*read.notes, *(store.notes if store else ())),
    ).linked(same_files(cases))


def _listed_mpp(
    case: Case, matcher: Matcher, resolutions: Mapping[str, float]
) -> tuple[tuple[Path, float], ...]:
    names = case.slide_names or (case.id,)
    files = matcher.files_by_name(case) or [list(matcher.files_of(case))]
    return tuple(
        (Path(key), mpp)
        for name, keys in zip(names, files, strict=True)
        # A splits file can name the slides of a row that did not.
        if (mpp := resolutions.get(name) or resolutions.get(case.id))
        for key in keys
    )


def _feature_keys(
    store: FeatureStore, source: Path | str, cases: Sequence[Case]
) -> dict[str, tuple[str, ...]]:
    asked = {case.id: case.slide_names or (case.id,) for case in cases}
    if not store.names:
        return asked
    spellings = {}
    if not isinstance(store, FeatureFolder):  # Nothing takes a file's name for a number.
        known = (name for id_, names in asked.items() for name in (id_, *names))
        spellings = as_in_reports(store.names.values(), known, source)
    names = {key: (spellings.get(name, name),) for key, name in store.names.items()}
    matcher = Matcher(names, cases, source if isinstance(source, Path) else None)
    return {case.id: matcher.files_of(case) for case in cases}
