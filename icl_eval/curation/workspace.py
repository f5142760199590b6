"""The folder beside the table: saved work to resume from, and each stage's text to inspect."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from icl_eval.support.files import digest, write_text

FORMAT_VERSION = 1
_LONGEST_NAME = 150

Stage = Literal["raw", "clean", "summary"]


@dataclass(frozen=True, slots=True)
class Workspace:
    folder: Path

    def load_page(self, key: str) -> dict[str, Any] | None:
        """What is missing, damaged or in another format is simply read again."""
        try:
            record = json.loads((self.folder / "pages" / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        is_ours = isinstance(record, dict) and record.get("format_version") == FORMAT_VERSION
        return record if is_ours else None

    def save_page(self, key: str, record: Mapping[str, Any]) -> None:
        content = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=1)
        write_text(self.folder / "pages" / f"{key}.json", content)

    def show(self, stage: Stage, texts: Mapping[str, str]) -> None:
        """Make the stage's folder hold these texts, by id, and none from an earlier run."""
        for old in (self.folder / stage).glob("*.txt"):
            old.unlink()
        taken: set[str] = set()
        for id_, text in texts.items():
            name = quote(id_, safe=" ")
            if len(name) > _LONGEST_NAME or name.lower() in taken:  # Some disks ignore case.
                name = f"{name[:_LONGEST_NAME]}-{digest(id_)}"
            taken.add(name.lower())
            write_text(self.folder / stage / f"{name}.txt", text)
