# HIPT's patch level, or any DINO-style ViT. Its weights are not on the hub: make the folder with
# scripts/convert_dino.py, and give it as --encoder if it lies elsewhere.
tiles:
  encoder: ./hipt-vit256
  tile_size: 256
  mpp: 0.5
pooling: mean
faiss: Flat
