# WsiCaption's table of slide-level tasks: subtype. rebuild.sh trains the models and runs this.
reports: data/PathText
splits: data/splits_0.csv
features: data/hipt
label: subtype
labels: data/labels.csv
model:
  - checkpoints/subtype/max-pool
  - checkpoints/subtype/abmil
  - checkpoints/subtype/dsmil
  - checkpoints/subtype/clam-sb
  - checkpoints/subtype/transmil
  - checkpoints/hipt/migen
protocol: pathtext
exclude: self  # As published: 12 test patients also have a training slide.
out: runs/subtype
