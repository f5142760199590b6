# A small general-purpose encoder and exact search: quick on a laptop.
tiles:
  encoder: facebook/dinov2-small
  tile_size: 224
  mpp: 0.5
pooling: mean
faiss: Flat
