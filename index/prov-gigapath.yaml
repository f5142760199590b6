# Prov-GigaPath's tile encoder, whose config says all the rest. Gated; needs the timm extra.
tiles:
  encoder: prov-gigapath/prov-gigapath
  tile_size: 256
  mpp: 0.5
pooling: mean
faiss: Flat
