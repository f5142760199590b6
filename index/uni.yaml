# UNI: a ViT-L/16. Gated; needs the timm extra.
tiles:
  encoder: MahmoodLab/UNI
  tile_size: 256
  mpp: 0.5
  network:
    arguments: {init_values: 1.0e-5, dynamic_img_size: true}
    input_size: 224
    mean: [0.485, 0.456, 0.406]
    std: [0.229, 0.224, 0.225]
    feature: class-token
    known_by:
      config: {architecture: vit_large_patch16_224}
pooling: mean
faiss: Flat
