# Virchow: a ViT-H/14. Gated; needs the timm extra.
tiles:
  encoder: paige-ai/Virchow
  tile_size: 224
  mpp: 0.5
  network:
    arguments: {mlp_layer: SwiGLUPacked, act_layer: SiLU}
    input_size: 224
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    feature: class-token+mean
    known_by:
      config: {architecture: vit_huge_patch14_224}
      weights: {blocks.0.ls1.gamma: []}
pooling: mean
faiss: Flat
