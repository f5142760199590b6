# WsiCaption's table of generators, on resnet features. rebuild.sh trains them and runs this.
reports: data/PathText
splits: data/splits_0.csv
features: data/resnet
model:
  - checkpoints/resnet/cnn-rnn
  - checkpoints/resnet/att-lstm
  - checkpoints/resnet/transformer
  - checkpoints/resnet/mem-transformer
  - checkpoints/resnet/migen
protocol: pathtext
exclude: self  # As published: 12 test patients also have a training slide.
out: runs/reports-resnet
