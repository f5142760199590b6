# WsiCaption's table of generators, on vit features. rebuild.sh trains them and runs this.
reports: data/PathText
splits: data/splits_0.csv
features: data/vit
model:
  - checkpoints/vit/cnn-rnn
  - checkpoints/vit/att-lstm
  - checkpoints/vit/transformer
  - checkpoints/vit/mem-transformer
  - checkpoints/vit/migen
protocol: pathtext
exclude: self  # As published: 12 test patients also have a training slide.
out: runs/reports-vit
