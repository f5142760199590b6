"""How a slide is cut into tiles, and which encoder reads them."""

from pydantic import BaseModel, ConfigDict, Field


class TileRecipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    encoder: str = Field(default="facebook/dinov2-small", min_length=1)  # A hub id or a folder.
    tile_size: int = Field(default=224, ge=32, le=2048)  # Pixels along a tile's side.
    mpp: float = Field(default=0.5, ge=0.1, le=16)  # µm a pixel: 0.5 is 20x.
    min_tissue: float = Field(default=0.25, gt=0, le=1)  # The share of a tile that is tissue.
    max_tiles: int | None = Field(default=None, ge=1)  # An even sample of a slide's tiles.
