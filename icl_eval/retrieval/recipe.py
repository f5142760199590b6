"""How slides become a searchable index: the YAML files in index/."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from icl_eval.data.features.store import Origin
from icl_eval.slides.encoders.protocol import is_own
from icl_eval.slides.recipe import TileRecipe
from icl_eval.support.documents import read_yaml, validated
from icl_eval.support.files import StrPath, find_shipped

Pooling = Literal["mean", "max"]


class IndexRecipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    tiles: TileRecipe = TileRecipe()
    pooling: Pooling = "mean"
    standardise: bool = True
    faiss: str = "Flat"  # A string for faiss.index_factory.
    search: str = ""  # A string for faiss.ParameterSpace, such as 'nprobe=16'.

    def tiles_like(self, origin: Origin, encoder: Any = None) -> TileRecipe:
        """How to embed a new slide as a saved index's were. `encoder` is the one given now."""
        tiling = {name: origin[name] for name in ("encoder", "tile_size", "mpp")}
        # The origin only names a user's encoder; these say where it is.
        for known in (self.tiles.encoder, encoder):
            if is_own(known) or known == f"<{origin['encoder']}>":
                tiling["encoder"] = known
        return self.tiles.model_copy(update=tiling)


def load_recipe(name: StrPath = "default", *, encoder: Any = None) -> IndexRecipe:
    path = find_shipped("index", name, ".yaml")
    recipe = validated(IndexRecipe, read_yaml(path), path)
    if encoder is None:
        return recipe
    tiles = validated(TileRecipe, dict(recipe.tiles) | {"encoder": encoder}, "Settings")
    return recipe.model_copy(update={"tiles": tiles})
