# Hibou-L, and Hibou-B with --encoder: DINOv2 with registers. Gated.
tiles:
  encoder: histai/hibou-L
  tile_size: 224
  mpp: 0.5
  network:
    architecture: dinov2_with_registers  # transformers' own, in place of the checkpoint's code.
    feature: class-token
    known_by:
      names: [histai/hibou-b]
      config: {model_type: dinov2, auto_map: {AutoModel: modeling_dinov2.Dinov2ModelWithRegisters}}
      weights: {embeddings.register_tokens: []}
pooling: mean
faiss: Flat
