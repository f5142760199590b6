# WsiCaption's table of generators, on hipt features. rebuild.sh trains them and runs this.
reports: data/PathText
splits: data/splits_0.csv
features: data/hipt
model:
  - checkpoints/hipt/cnn-rnn
  - checkpoints/hipt/att-lstm
  - checkpoints/hipt/transformer
  - checkpoints/hipt/mem-transformer
  - checkpoints/hipt/migen
protocol: pathtext
exclude: self  # As published: 12 test patients also have a training slide.
out: runs/reports-hipt
