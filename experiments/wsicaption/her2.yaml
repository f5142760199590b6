# WsiCaption's table of slide-level tasks: her2. rebuild.sh trains the models and runs this.
reports: data/PathText
splits: data/splits_0.csv
features: data/hipt
label: her2
labels: data/labels.csv
model:
  - checkpoints/her2/max-pool
  - checkpoints/her2/abmil
  - checkpoints/her2/dsmil
  - checkpoints/her2/clam-sb
  - checkpoints/her2/transmil
  - checkpoints/hipt/migen
protocol: pathtext
exclude: self  # As published: 12 test patients also have a training slide.
out: runs/her2
