# Each kind of context, alone and together. report.html breaks the scores down by category.
reports: data/reports.csv
features: data/dinov2_vitl
protocol: histgen
vocabulary: data/annotation.json
model: checkpoints/pathgenic
retrieve_by: tokens
k: [0, 1]
context: [guideline, feedback, "guideline,feedback"]
out: runs/ablation
