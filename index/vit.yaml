# ViT-B/16 trained on ImageNet.
tiles:
  encoder: google/vit-base-patch16-224
  tile_size: 256
  mpp: 0.5
pooling: mean
faiss: Flat
