"""The key to a sheet: which arm wrote each item. It holds the texts too, so it needs no run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from icl_eval.data.tables import read_json
from icl_eval.support.documents import require_version, validated
from icl_eval.support.errors import InputError
from icl_eval.support.files import write_text

FORMAT_VERSION = 1


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Item(_Stored):
    """One row of the sheet. Several arms or cases may share it."""

    prediction: str
    reference: str


class KeyCase(_Stored):
    id: str
    patient: str
    reference: str
    items: Mapping[str, str]  # By arm, the code of what it wrote. A control may be absent.


class Key(_Stored):
    format_version: int = FORMAT_VERSION
    scale: tuple[int, int]
    arms: tuple[str, ...]
    notes: tuple[str, ...]
    cases: tuple[KeyCase, ...]
    items: Mapping[str, Item]  # By code, in the sheet's order.

    @classmethod
    def read(cls, path: Path) -> Self:
        content = read_json(path) if path.suffix.lower() == ".json" else None
        if not isinstance(content, dict) or "items" not in content:
            raise InputError(f"{path} is not a key. Give the .json file that `sheet` wrote.")
        require_version(content, FORMAT_VERSION, path)
        return validated(cls, content, path)

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=1))
