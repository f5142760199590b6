# PathGenIC's main table: the model trained without context, beside the whole method (k1/guideline+feedback).
reports: data/reports.csv
features: data/dinov2_vitl
protocol: histgen
vocabulary: data/annotation.json
model: [checkpoints/pathgenic, checkpoints/base]
retrieve_by: tokens
k: [0, 1]
context: ["guideline,feedback"]
out: runs/main
