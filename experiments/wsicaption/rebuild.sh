#!/bin/sh
# Rebuilds WsiCaption's two tables from the files in data/ (see docs/wsicaption.md).
# Options go to every `train` command. Run it again to resume.
set -eu
cd "$(dirname "$0")"

train() {
    kind=$1
    shift
    icl-eval train "$kind" data/PathText --splits data/splits_0.csv "$@"
}

# As published, then without the test patients that have a training slide.
tables() {
    # Status 1 says that some cases failed; the tables are written all the same.
    icl-eval run "$1.yaml" || [ $? -eq 1 ]
    icl-eval run "$1.yaml" --exclude patient --unseen-only --out "runs/$1-unseen" || [ $? -eq 1 ]
}

for encoder in hipt resnet vit; do
    if [ ! -e "data/$encoder" ]; then
        echo "Skipped: there is no data/$encoder." >&2
        continue
    fi
    for kind in cnn-rnn att-lstm transformer mem-transformer migen; do
        train "$kind" --features "data/$encoder" --out "checkpoints/$encoder/$kind" "$@"
    done
    tables "reports-$encoder"
done

for label in subtype her2; do
    for kind in max-pool abmil dsmil clam-sb transmil; do
        train "$kind" --features data/hipt --label "$label" --labels data/labels.csv \
            --out "checkpoints/$label/$kind" "$@"
    done
    tables "$label"
done
