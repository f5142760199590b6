"""How a slide is cut into tiles, and which encoder reads them."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    StrictBool,
    StrictInt,
    field_validator,
    model_serializer,
    model_validator,
)

from icl_eval.plugins import name_of

STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
# In this order, because YAML reads 1e-5 as text.
Argument = Annotated[
    StrictBool | StrictInt | float | str | list[Any] | None, Field(union_mode="left_to_right")
]


class Marks(BaseModel):
    """How a copy of a published encoder is told from other models."""

    model_config = STRICT

    names: tuple[str, ...] = ()  # Other hub ids that are built the same way.
    config: dict[str, Any] = {}  # Values in config.json.
    weights: dict[str, tuple[int, ...]] = {}  # The name of a weight, and how its shape starts.


class NetworkRecipe(BaseModel):
    """What a checkpoint's authors do in code, and its files therefore do not say."""

    model_config = STRICT

    architecture: str | None = None  # A timm architecture, or a transformers model_type.
    arguments: dict[str, Argument] = {}  # For timm's create_model, or transformers' config.
    input_size: int | None = Field(default=None, ge=16, le=2048)
    mean: tuple[float, float, float] | None = None  # Of colours between 0 and 1.
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    feature: Literal["class-token", "class-token+mean"] | None = None
    known_by: Marks = Marks()

    @model_validator(mode="after")
    def _whole_input(self) -> Self:
        if len({value is None for value in (self.input_size, self.mean, self.std)}) > 1:
            raise ValueError("give input_size, mean and std together")
        return self


class TileRecipe(BaseModel):
    model_config = STRICT

    # A hub id, a folder, `module:attribute`, or the user's own function or object.
    encoder: Any = "facebook/dinov2-small"
    tile_size: int = Field(default=224, ge=32, le=2048)  # Pixels along a tile's side.
    mpp: float = Field(default=0.5, ge=0.1, le=16)  # µm a pixel: 0.5 is 20x.
    min_tissue: float = Field(default=0.25, gt=0, le=1)  # The share of a tile that is tissue.
    max_tiles: int | None = Field(default=None, ge=1)  # An even sample of a slide's tiles.
    network: NetworkRecipe | None = None

    @field_validator("encoder")
    @classmethod
    def _one_spelling(cls, given: Any) -> Any:
        if callable(given):
            return given
        if not isinstance(given, str | os.PathLike) or not given:
            raise ValueError("give a hub id, a folder, module:attribute or a function")
        return re.sub(r"^(hf[-_]hub|local-dir):", "", os.fspath(given))  # As timm spells them.

    @model_serializer(mode="wrap")
    def _as_stored(self, plain: SerializerFunctionWrapHandler) -> dict[str, Any]:
        if callable(self.encoder):  # Only its name can be stored.
            return self.model_copy(update={"encoder": f"<{name_of(self.encoder)}>"}).model_dump()
        stored: dict[str, Any] = plain(self)
        # As JSON reads it back, so that a stored recipe equals the one that it came from.
        network = self.network and self.network.model_dump(mode="json", exclude_defaults=True)
        stored.pop("network", None)
        return stored if network is None else stored | {"network": network}
