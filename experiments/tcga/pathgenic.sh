#!/bin/sh
# Trains PathGenIC on SmolLM2 for one track, and runs its ablation. Run it again to resume.
#     experiments/tcga/pathgenic.sh patients|hospitals [more options for `train`]
# BASE names another language model. These settings have not been tuned on this benchmark.
set -eu
cd "$(dirname "$0")"
track=$1
shift
checkpoint=checkpoints/$track/pathgenic

icl-eval train pathgenic data/reports.csv --features data/bags --splits "data/$track.csv" \
    --out "$checkpoint" --model "${BASE:-HuggingFaceTB/SmolLM2-135M-Instruct}" \
    --epochs 2 --learning-rate 6e-4 --accumulate 4 --set tokens=8 --set validation_cases=24 \
    --k 3 --set select=aligned --set context_dropout=0.6 --set note_dropout=0.8 \
    --set prompt=query-first.jinja --set "exclude=${track%s}" "$@"

arms() {
    # Status 1 says that some cases failed; the tables are written all the same.
    icl-eval run "$track.yaml" --model "$checkpoint" --max-new-tokens 200 \
        --out "runs/$track-pathgenic" "$@" || [ $? -eq 1 ]
}
arms --k 0,1,3 --select aligned
arms --k 3 --select nearest,random
arms --k 1 --select aligned --context guideline --context feedback --context guideline,feedback
arms --k 3 --select aligned --decode consensus
