"""How slides become a searchable index: the YAML files in index/."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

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


def load_recipe(name: StrPath = "default", *, encoder: str | None = None) -> IndexRecipe:
    path = find_shipped("index", name, ".yaml")
    recipe = validated(IndexRecipe, read_yaml(path), path)
    if encoder is None:
        return recipe
    tiles = recipe.tiles.model_copy(update={"encoder": encoder})
    return recipe.model_copy(update={"tiles": tiles})
