# ResNet-50 trained on ImageNet.
tiles:
  encoder: microsoft/resnet-50
  tile_size: 256
  mpp: 0.5
pooling: mean
faiss: Flat
