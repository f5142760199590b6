"""Decides which slide or feature files belong to which case."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import PurePath

from icl_eval.data.case import Case
from icl_eval.data.identity.names import EXTENSIONS
from icl_eval.data.slide_files import PHOTO_SUFFIXES, SLIDE_SUFFIXES, accessory_kind
from icl_eval.data.tcga import parse_barcode
from icl_eval.support.errors import InputError, some

_ENDINGS = "|".join(map(re.escape, EXTENSIONS))
_EXTENSION = re.compile(rf"(?=\.)(\.ome)?({_ENDINGS})?\Z", flags=re.IGNORECASE)


class Matcher:
    def __init__(
        self,
        names: Mapping[str, Iterable[str]],
        cases: Sequence[Case],
        root: PurePath | None = None,
    ) -> None:
        """`names` gives each file's key, and the names that it answers to. Keys lie in `root`."""
        # Cases that name 2021/1.svs and 2022/1.svs must each get their own, or none.
        self._asked: dict[tuple[str, ...], set[PurePath]] = defaultdict(set)
        for path in (_path(name) for case in cases for name in case.slide_names):
            for start in range(len(path.parts)):
                self._asked[(*path.parts[start:-1], _bare(path.name))].add(path.parent)
        self._keys, self._root = list(names), root
        self._exact: dict[str, list[str]] = defaultdict(list)
        self._any_case: dict[str, list[str]] = defaultdict(list)
        self._tumours: dict[str, dict[str, None]] = defaultdict(dict)
        for key, aliases in names.items():
            for name in dict.fromkeys(map(_bare, aliases)):
                self._exact[name].append(key)
                barcode = parse_barcode(name)
                if barcode is not None:
                    self._any_case[name.upper()].append(key)
                    if not barcode.is_normal_tissue:
                        self._tumours[barcode.patient][key] = None
        self._named_for_a_case = {key for c in cases for key in self._exact.get(_bare(c.id), ())}

    @cached_property
    def _by_tail(self) -> dict[tuple[str, ...], list[str]]:
        found = defaultdict(list)
        for key in self._keys:
            file = PurePath(key)
            for start in range(len(file.parts)):
                for name in {file.name, _bare(file.name)}:
                    found[(*file.parts[start:-1], name)].append(key)
        return found

    @cached_property
    def _folders(self) -> dict[str, dict[PurePath, list[str]]]:
        """By name, the folders under the root, each with all the keys below it."""
        root = self._root
        below_root = cache(lambda own: [f for f in (own, *own.parents) if root in f.parents])
        found: dict[str, dict[PurePath, list[str]]] = defaultdict(lambda: defaultdict(list))
        for key in self._keys if root else ():
            for folder in below_root(PurePath(key).parent):
                found[folder.name][folder].append(key)
        return found

    def files_of(self, case: Case) -> tuple[str, ...]:
        """The case's keys. Empty unless all that it names are there: a part is another input."""
        if not case.slide_names:
            return tuple(self._named(case.id) or self._in_folder(case.id))
        found = self.files_by_name(case)
        if not any(found):
            # Features may be kept by case while the `slide` column names images.
            return tuple(key for key in self._one(case.id) if _is_features(key))
        return tuple(dict.fromkeys(key for keys in found for key in keys)) if all(found) else ()

    def files_by_name(self, case: Case) -> list[list[str]]:
        """The keys for each name in the case's `slide` cell."""
        return [
            self._named(name) or self._in_folder(name) or self._patient_level(name)
            for name in case.slide_names
        ]

    def _named(self, name: str) -> list[str]:
        barcode = parse_barcode(name)
        if barcode is not None and barcode.patient == name.upper():
            keys = _scans(self._tumours.get(barcode.patient, ()))
            for key in keys:
                self._one(PurePath(key).name)  # Refuses two copies of one slide.
            return keys
        return self._one(name)

    def _in_folder(self, name: str) -> list[str]:
        """The slides in a folder of this name, unless they are other cases' own."""
        path = _path(name)
        folders = self._folders.get(path.name, {})
        if len(folders) > 1 or self._is_told_by_folder(path):
            folders = {
                folder: keys
                for folder, keys in folders.items()
                if folder.parts[-len(path.parts) :] == path.parts
            }
        if len(folders) > 1:
            raise InputError(
                f"'{name}' could be any of the folders {some(folders)}. "
                "Give the folder's path in a `slide` column."
            )
        keys = next(iter(folders.values()), [])
        if self._named_for_a_case.intersection(keys):
            return []
        barcodes = {key: parse_barcode(PurePath(key).name) for key in keys}
        keys = _scans(key for key, code in barcodes.items() if not (code and code.is_normal_tissue))
        copies = defaultdict(list)
        for key in keys:
            copies[PurePath(key).parent, _bare(PurePath(key).name)].append(key)
        if twins := next((same for same in copies.values() if len(same) > 1), None):
            raise InputError(f"{some(twins)} look like copies of one slide. Remove the spare.")
        return keys

    def _patient_level(self, name: str) -> list[str]:
        barcode = parse_barcode(name)
        return self._one(barcode.patient) if barcode else []

    def _one(self, name: str) -> list[str]:
        if not self._asked and len(keys := self._exact.get(_bare(name), [])) == 1:
            return keys  # The usual case, with no path to parse.
        path = _path(name)
        keys = (
            self._exact.get(_bare(name))
            or self._exact.get(_bare(path.name))
            or self._any_case.get(_bare(path.name).upper(), [])
        )
        strict = self._is_told_by_folder(path)
        if len(keys) > 1 or strict:
            tails = (tail for tail in self._tails(path) if tail in self._by_tail)
            exact = next((self._by_tail[tail] for tail in tails), [])
            keys = exact if exact or strict else keys
        if len(keys) > 1:
            raise InputError(
                f"'{name}' could be any of: {some(keys)}. "
                "Remove the spare, or give the file's path in a `slide` column."
            )
        return keys

    def _is_told_by_folder(self, path: PurePath) -> bool:
        return len(self._asked.get((_bare(path.name),), ())) > 1

    def _tails(self, path: PurePath) -> Iterator[tuple[str, ...]]:
        """The path, then ever less of it: features and moved slides share only its end."""
        for start in range(len(path.parts)):
            bare = (*path.parts[start:-1], _bare(path.name))
            if start and len(self._asked.get(bare, ())) > 1:
                return
            yield from (path.parts[start:], bare)


def _bare(name: str) -> str:
    """The name less a known extension; ids themselves contain dots."""
    return _EXTENSION.sub("", name, count=1)


def _scans(keys: Iterable[str]) -> list[str]:
    """Of files that no one named singly, those that are surely slides.

    A photograph among scans may show a label or a request form. Other programs embed those too.
    """
    files = [k for k in keys if not (_is_features(k) and accessory_kind(PurePath(k).name))]
    return [key for key in files if PurePath(key).suffix.lower() not in PHOTO_SUFFIXES] or files


def names_given(cases: Iterable[Case]) -> set[str]:
    """The names, less folder and extension, by which the cases ask for files."""
    return {_bare(_path(name).name) for case in cases for name in (case.id, *case.slide_names)}


def _is_features(key: str) -> bool:
    return PurePath(key).suffix.lower() not in SLIDE_SUFFIXES


def _path(name: str) -> PurePath:
    return PurePath(name.replace("\\", "/"))
