"""JSON Lines files that are written as results arrive, and survive being killed."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from icl_eval.support.files import replacing, writing


def read_lines(path: Path) -> Iterator[dict[str, Any]]:
    """The whole records. A line cut short by a kill or a full disk is unfinished work."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for line in file:
            try:
                record = json.loads(line)
            except ValueError:
                continue
            if isinstance(record, dict):
                yield record


def append_line(path: Path, record: Mapping[str, Any]) -> None:
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(record) + "\n")


def write_lines(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
