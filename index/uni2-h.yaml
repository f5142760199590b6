# UNI2-h: a ViT-H/14 with 8 registers. Gated; needs the timm extra.
tiles:
  encoder: MahmoodLab/UNI2-h
  tile_size: 256
  mpp: 0.5
  network:
    arguments:
      img_size: 224
      patch_size: 14
      depth: 24
      num_heads: 24
      embed_dim: 1536
      init_values: 1.0e-5
      mlp_ratio: 5.33334
      mlp_layer: SwiGLUPacked
      act_layer: SiLU
      reg_tokens: 8
      no_embed_class: true
      dynamic_img_size: true
    input_size: 224
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    feature: class-token
    known_by:
      config: {architecture: vit_giant_patch14_224}
      weights: {reg_token: [1, 8], blocks.0.ls1.gamma: []}
pooling: mean
faiss: Flat
