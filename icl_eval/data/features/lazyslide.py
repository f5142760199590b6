"""LazySlide's stores: <slide>.zarr, with an AnnData table of tile features for each encoder."""

from pathlib import Path
from typing import Any

from icl_eval.support.errors import InputError, some


def feature_table(store: Path, wanted: str | None) -> Path:
    """The store's table of features. It need not exist; reading it then fails that case."""
    if wanted is not None:
        return store / "tables" / wanted
    tables = sorted(matrix.parent for matrix in store.glob("tables/*/X"))
    if len(tables) > 1:
        raise InputError(
            f"{store} holds several feature tables: {some(table.name for table in tables)}. "
            f"Choose one, as in --features '{store.parent}#{tables[0].name}'."
        )
    return tables[0] if tables else store / "tables" / "features"


def is_table(path: Path) -> bool:
    return path.parts[-2:-1] == ("tables",) and path.parent.parent.suffix.lower() == ".zarr"


def read_table(table: Path) -> Any:
    import zarr

    if not (table / "X").is_dir():
        raise FileNotFoundError("the store has no such table")
    return zarr.open_array(table / "X", mode="r")[...]
