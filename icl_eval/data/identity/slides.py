"""Cases that share a slide are one patient's, whatever the table says."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from icl_eval.data.case import Case
from icl_eval.data.identity.files import originals
from icl_eval.data.identity.groups import Link, leaders, sharing
from icl_eval.data.identity.sketches import Sketches
from icl_eval.support.errors import count, some

SKETCHES_FILE = "slides.safetensors"  # In an index or a checkpoint.


def same_files(cases: Sequence[Case]) -> Iterator[Link]:
    original = originals(slide for case in cases for slide in case.slides)
    return sharing([*map(original.get, case.slides), *case.features] for case in cases)


def same_vectors(cases: Sequence[Case]) -> Iterable[Link]:
    sketches = sketch(cases, range(len(cases)))
    return sketches.copies() if sketches else ()


def sketch(cases: Sequence[Case], numbers: Iterable[int]) -> Sketches | None:
    """Sketches of the cases' slides, each owned by its case's number."""
    slides = [(v, n) for case, n in zip(cases, numbers, strict=True) for v in case.slide_vectors]
    # Features of two widths are refused later, if both are used.
    widths = Counter(len(vector) for vector, _ in slides).most_common(1)
    slides = [(vector, number) for vector, number in slides if len(vector) == widths[0][0]]
    return Sketches.of(*zip(*slides, strict=True)) if slides else None


def recognise(cases: Sequence[Case], sketches: Sketches | None) -> list[Link]:
    """Positions in `cases`, each with the owner of a sketch of one of its slides."""
    places = [place for place, case in enumerate(cases) for _ in case.slide_vectors]
    vectors = [vector for case in cases for vector in case.slide_vectors]
    return [(places[row], owner) for row, owner in sketches.find(vectors)] if sketches else []


def link(cases: Sequence[Case], shared: Iterable[Link]) -> tuple[tuple[Case, ...], list[str]]:
    """The cases once those that share a slide are tied together, and a note on what was new."""
    new = [(a, b) for a, b in shared if cases[a].slide_group != cases[b].slide_group]
    if not new:
        return tuple(cases), []
    links = [*new, *sharing([case.slide_group] for case in cases)]
    # Sorted by name, so that the order of the rows decides nothing.
    order = sorted(range(len(cases)), key=lambda place: cases[place].id)
    slides = leaders(links, order)
    order.sort(key=lambda place: not cases[place].patient_is_known)
    patients = leaders(chain(links, sharing([case.patient] for case in cases)), order)
    linked = tuple(
        replace(
            case,
            same_slide_as=None if slide == place else cases[slide].id,
            patient=cases[patient].patient,
            patient_is_known=cases[patient].patient_is_known,
        )
        for place, (case, slide, patient) in enumerate(zip(cases, slides, patients, strict=True))
    )
    copies = {place for pair in new for place in pair}
    pairs = [f"{cases[p].id} = {cases[slides[p]].id}" for p in sorted(copies) if slides[p] != p]
    merged = len({case.patient for case in cases}) - len({case.patient for case in linked})
    note = (
        f"The same slide is in {count(len(copies), 'case')} ({some(pairs)}). "
        "Such cases count as one patient, and are never each other's examples"
    )
    return linked, [note + (f": {count(merged, 'patient')} fewer." if merged else ".")]
