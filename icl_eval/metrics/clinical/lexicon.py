"""Loads and checks the lexicon: the CSV files in terms/, or in $ICL_EVAL_LEXICON."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from icl_eval.data.tables import Row, read_table
from icl_eval.metrics.clinical.words import STOP, plain_form, split_words
from icl_eval.support.errors import InputError, some
from icl_eval.support.files import digest

SHIPPED = Path(__file__).with_name("terms")
RULES_VERSION = 3  # Raise it when a change to this package's code moves a score.
BEHAVIOURS = ("benign", "uncertain", "premalignant", "in situ", "malignant")
MAX_PHRASES_A_TERM = 5000

_COLUMNS = {
    "organ": ("name", "group", "terms", "hints"),
    "type": ("name", "parent", "behaviour", "organ", "local name for", "made of", "terms"),
    "grade": ("name", "terms", "hints"),
    "procedure": ("name", "organ", "terms"),
    "marker": ("name", "terms"),
    "finding": ("name", "terms"),
    "organism": ("name", "terms"),
    "layer": ("name", "level", "organ", "terms"),
    "cue": ("name", "terms"),
    "spelling": ("name", "variants", "misread letters"),
}
# The code refers to these rows by name. Cues and grades can have no others.
_NEEDED = {
    "organ": "lymph node; breast",
    "type": "neoplasm; benign change; benign neoplasm; lymphoma; carcinoma; "
    "normal tissue; invasive ductal carcinoma; invasive lobular carcinoma",
    "grade": "grade 1; grade 2; grade 3; grade 4; low grade; high grade",
    "marker": "ER; PR; HER2",
    "finding": "margin; lymphovascular invasion; metastasis; distant metastasis; tumor; "
    "triple negative",
    "cue": "denies; negative for; positive for; absent; present; negative; positive; equivocal; "
    "amplified; not amplified; hybridization; clear; involved; unknown; hedges; hedged; either; "
    "recalls; recalled; earlier; supposes; omits; criteria; contrasts; ends; neutral; "
    "excised; not excised; "
    "diagnosis heading; history heading; gross heading; description heading",
}
_CHOICE = re.compile(r"\(([^][()]*)\)|\[([^][()]*)\]")


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Concept:
    kind: str  # The file that it comes from: 'organ' for organs.csv.
    name: str
    is_hint: bool = False  # The words point to it without naming it.
    organ: str = ""  # The organ that a type or a procedure implies.
    group: str = ""  # Of neighbouring organs.
    level: float = 0  # How deep a layer lies in its organ's wall.
    behaviour: str = ""
    components: frozenset[str] = frozenset()  # The types that a mixed tumour is made of.
    lineage: tuple[str, ...] = ()  # A type's ancestors from the most general, then itself.


@dataclass(slots=True)
class Node:
    """A trie over words."""

    concept: Concept | None = None
    where: str = ""
    after: dict[str, "Node"] = field(default_factory=dict)


class Lexicon:
    def __init__(self, folder: Path) -> None:
        tables = {kind: _read(folder / f"{kind}s.csv", kind) for kind in _COLUMNS}
        cells = [[row[column] for column in _COLUMNS[k]] for k in tables for row in tables[k]]
        self.version = f"{digest(cells)[:12]}|v:{RULES_VERSION}"
        self.root = Node()
        self.concepts: dict[str, dict[str, Concept]] = {kind: {} for kind in tables}
        self.local_types: dict[tuple[str, str], Concept] = {}  # By organ and general type.
        self.endings: dict[str, Concept] = {}  # What an unknown word in -itis or -sarcoma is.

        spellings = tables.pop("spelling")
        self._variants = {
            plain_form(variant): plain_form(row["name"])
            for row in spellings
            for variant in _items(row["variants"])
        }
        self._forgiven = {plain_form(row["name"]): _misread_letters(row) for row in spellings}
        self.words: set[str] = set()
        for kind, rows in tables.items():
            for row in rows:
                self._add(kind, row)
        for row in tables["type"]:
            self._add_local_names(row)
            for name in _items(row["made of"]):
                self._named("type", name, row)
        self.families = {name for c in self.concepts["type"].values() for name in c.lineage[:-1]}
        self.spell = lru_cache(maxsize=2**16)(self._spell)
        self.may_open = lru_cache(maxsize=2**16)(self._may_open)

    def _may_open(self, word: str) -> bool:
        """Whether a term, or a new sentence, can start at this word."""
        return word == STOP or word in self.root.after or word.endswith(tuple(self.endings))

    def type_called(self, words: Iterable[str]) -> Concept | None:
        """The type of which exactly these words are a term."""
        node: Node | None = self.root
        for word in words:
            if not (node := node and node.after.get(word)):
                return None
        return node.concept if node and node.concept and node.concept.kind == "type" else None

    def _spell(self, piece: str) -> str:
        word = self._standard(piece)
        if len(word) < 7 or word in self.words:
            return word
        near = process.extractOne(
            word, list(self._forgiven), scorer=Levenshtein.distance, score_cutoff=2
        )
        return near[0] if near and near[1] <= self._forgiven[near[0]] else word

    def _standard(self, piece: str) -> str:
        word = plain_form(piece)
        return self._variants.get(word, word)

    def _add(self, kind: str, row: Row) -> None:
        name = row["name"]
        parent = self._named("type", row["parent"], row) if row["parent"] else None
        behaviour = row["behaviour"] or (parent.behaviour if parent else "")
        if kind == "type" and behaviour not in BEHAVIOURS:
            raise InputError(
                f"{row.where}: give '{name}' a parent or a behaviour ({some(BEHAVIOURS)})."
            )
        concept = self.concepts[kind][name] = Concept(
            kind=kind,
            name=name,
            organ=row["organ"] and self._named("organ", row["organ"], row).name,
            group=row["group"],
            level=_level(row) if kind == "layer" else 0,
            components=frozenset(_items(row["made of"])),
            behaviour=behaviour,
            lineage=(*(parent.lineage if parent else ()), name),
        )
        terms, hints = list(_phrases(row, "terms")), list(_phrases(row, "hints"))
        if kind != "cue" and name not in hints:
            terms.append(name)
        for meaning, phrases in ((concept, terms), (replace(concept, is_hint=True), hints)):
            for phrase in phrases:
                if phrase.startswith("-"):
                    self.endings[plain_form(phrase[1:])] = replace(concept, is_hint=True)
                else:
                    self._insert(phrase, meaning, row)

    def _insert(self, phrase: str, concept: Concept, row: Row) -> None:
        words = split_words(phrase, self._standard).words
        if not words:
            raise InputError(
                f"{row.where}: a term can match no words at all. "
                "Put at least one of its words outside [square brackets]."
            )
        self.words.update(words)
        node = self.root
        for word in words:
            node = node.after.get(word) or node.after.setdefault(word, Node())
        if node.concept and node.where != row.where:
            raise InputError(
                f"{row.where}: '{phrase}' already means '{node.concept.name}' ({node.where}). "
                "Keep it in one row."
            )
        node.concept, node.where = concept, row.where

    def _add_local_names(self, row: Row) -> None:
        for name in _items(row["local name for"]):
            if not row["organ"]:
                raise InputError(f"{row.where}: 'local name for' needs an organ. Add one.")
            general = self._named("type", name, row)
            self.local_types[row["organ"], general.name] = self.concepts["type"][row["name"]]

    def _named(self, kind: str, name: str, row: Row) -> Concept:
        if name not in self.concepts[kind]:
            raise InputError(
                f"{row.where}: '{name}' is not a name in {kind}s.csv. "
                "Check its spelling; a parent's row comes before its children's."
            )
        return self.concepts[kind][name]


def load_lexicon() -> Lexicon:
    return _load(os.environ.get("ICL_EVAL_LEXICON", ""))


@cache
def _load(folder: str) -> Lexicon:
    return Lexicon(Path(folder) if folder else SHIPPED)


def _read(path: Path, kind: str) -> list[Row]:
    columns = {column: [column.replace(" ", "_")] for column in _COLUMNS[kind]}
    needed = _items(_NEEDED.get(kind, ""))
    rows: dict[str, Row] = {}
    for row in read_table(path, columns, required=list(columns)).rows:
        name = row["name"]
        if not name or name in rows:
            raise InputError(
                f"{row.where}: the name '{name}' is empty or repeated. Give a new one."
            )
        if kind in ("cue", "grade") and name not in needed:
            raise InputError(
                f"{row.where}: '{name}' is no {kind}. This file takes no new rows, "
                "so add its terms to an existing one."
            )
        rows[name] = row
    if missing := [name for name in needed if name not in rows]:
        raise InputError(f"{path} needs a row for {some(missing)}. Put it back.")
    return list(rows.values())


def _misread_letters(row: Row) -> int:
    answer = row["misread letters"]
    if answer not in ("", "0", "1", "2"):
        raise InputError(f"{row.where}: 'misread letters' is '{answer}'. Write 1, 2 or nothing.")
    return int(answer or 0)


def _level(row: Row) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", row["level"]):
        raise InputError(f"{row.where}: 'level' is '{row['level']}'. Write a number, such as 3.")
    return float(row["level"])


def _items(cell: str) -> list[str]:
    return [item.strip() for item in cell.split(";") if item.strip()]


def _phrases(row: Row, column: str) -> Iterator[str]:
    """Spell out each term: (a|b) is a or b, and [a|b] is a, b or nothing."""
    for term in _items(row[column]):
        waiting, spelled = [term], 0
        while waiting:
            phrase = waiting.pop()
            if choice := _CHOICE.search(phrase):
                options = (choice[1] if choice[2] is None else choice[2] + "|").split("|")
                before, after = phrase[: choice.start()], phrase[choice.end() :]
                waiting.extend(f"{before} {option} {after}" for option in options)
            elif set(phrase) & set("()[]|"):
                raise InputError(f"{row.where}: the brackets in '{term}' do not pair up.")
            elif (spelled := spelled + 1) > MAX_PHRASES_A_TERM:
                raise InputError(
                    f"{row.where}: '{term}' stands for over {MAX_PHRASES_A_TERM} phrases. Split it."
                )
            else:
                yield " ".join(phrase.split())
