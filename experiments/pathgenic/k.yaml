# The number of examples, against random ones, and with consensus decoding.
reports: data/reports.csv
features: data/dinov2_vitl
protocol: histgen
vocabulary: data/annotation.json
model: checkpoints/pathgenic
retrieve_by: tokens
k: [0, 1, 3, 5]
select: [nearest, random]
decode: consensus
out: runs/k
