# Scores at cuts of 100 to 500 tokens.
reports: data/reports.csv
features: data/dinov2_vitl
protocol: histgen
vocabulary: data/annotation.json
model: checkpoints/pathgenic
retrieve_by: tokens
k: 1
context: ["guideline,feedback"]
length: [100, 200, 300, 400, 500]
max_new_tokens: 1000
out: runs/length
