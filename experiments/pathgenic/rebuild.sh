#!/bin/sh
# Rebuilds PathGenIC's results from the files in data/ (see docs/pathgenic.md).
# Options go to both `train` commands, and must name the base: --model BASE. Run it again to resume.
set -eu
cd "$(dirname "$0")"

python add_categories.py data/annotation.json data/categories.csv data/reports.csv

train() {
    # The paper has no alignment stage.
    icl-eval train pathgenic data/reports.csv --features data/dinov2_vitl \
        --set alignment_epochs=0 "$@"
}
train --k 0 --context none --out checkpoints/base "$@"
train --set draft_model=checkpoints/base --out checkpoints/pathgenic "$@"

for experiment in main ablation k length; do
    # Status 1 says that some cases failed; the tables are written all the same.
    icl-eval run "$experiment.yaml" || [ $? -eq 1 ]
    icl-eval report "runs/$experiment" --export "runs/$experiment/export"
done
