# H-optimus-0, and -1 with --encoder: a ViT-g/14 with registers. Gated; needs the timm extra.
tiles:
  encoder: bioptimus/H-optimus-0
  tile_size: 224
  mpp: 0.5
  network:
    arguments: {init_values: 1.0e-5, img_size: 224, dynamic_img_size: false}
    input_size: 224
    mean: [0.707223, 0.578729, 0.703617]
    std: [0.211883, 0.230117, 0.177517]
    feature: class-token
    known_by:
      names: [bioptimus/H-optimus-1]
      config: {architecture: vit_giant_patch14_reg4_dinov2}
      weights: {pos_embed: [1, 256]}  # DINOv2's own has 1,369 positions.
pooling: mean
faiss: Flat
