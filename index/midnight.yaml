# Midnight: a DINOv2 ViT-g/14. Nothing in its files sets it apart, so a copy is known by its name.
tiles:
  encoder: kaiko-ai/midnight
  tile_size: 224
  mpp: 0.5
  network:
    input_size: 224
    mean: [0.5, 0.5, 0.5]
    std: [0.5, 0.5, 0.5]
    feature: class-token+mean
pooling: mean
faiss: Flat
