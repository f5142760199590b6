# Phikon-v2: a DINOv2 ViT-L/16, whose files say all the rest.
tiles:
  encoder: owkin/phikon-v2
  tile_size: 224
  mpp: 0.5
pooling: mean
faiss: Flat
