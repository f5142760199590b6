#!/bin/sh
# Trains one network on one track, and adds its arm to that track's run. Run it again to resume.
#     experiments/tcga/train.sh patients|hospitals KIND [more options for `train`]
# With -examples after a generator's KIND, it also writes from retrieved examples.
# The settings were chosen for migen, on validation patients.
set -eu
cd "$(dirname "$0")"
track=$1 name=$2 kind=${2%-examples}
shift 2

case $kind in
max-pool | abmil | dsmil | clam-sb | transmil)
    own="--label category --epochs 10 --learning-rate 3e-3 --dtype float32"
    ;;
*)
    own="--epochs 12 --learning-rate 5e-3 --set layers=1 --set feed_forward=256 --set dropout=0.2
        --set max_tokens=200 --set keep_by=likelihood --set patch_dropout=0.5 --set wording_weight=2"
    ;;
esac

arms=""
if [ "$name" != "$kind" ]; then
    own="$own --set example_weight=1.5 --set beams=8 --set block_trigrams=false"
    arms="--k 0,5,20 --select aligned,nearest,random"
fi

# shellcheck disable=SC2086  # $own and $arms hold several options.
icl-eval train "$kind" data/reports.csv --features data/bags --splits "data/$track.csv" \
    --out "checkpoints/$track/$name" --batch-size 16 --set width=128 --set optimizer=adamw \
    --set weight_decay=0.1 --set schedule=cosine --set warmup=0.05 $own "$@"
# shellcheck disable=SC2086
icl-eval run "$track.yaml" --model "checkpoints/$track/$name" --label category $arms
