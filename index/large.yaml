# Approximate search, for pools of 100,000 slides or more.
tiles:
  encoder: facebook/dinov2-small
  tile_size: 224
  mpp: 0.5
pooling: mean
faiss: IVF2048,Flat
search: nprobe=24
