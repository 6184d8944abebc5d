#!/usr/bin/env bash
# The commands behind docs/results.md: `results.sh NAME...` writes into the current folder.
# TASKWISE_DATA must hold omniglot, cifar-fs, mini-imagenet, pacs and tables.
set -euo pipefail
here=$(dirname "$0")
resnet=timm:resnet18.a1_in1k
dino=hf:facebook/dinov2-small

both_shots() { for shots in 1 5; do taskwise evaluate "$@" --shots $shots --episodes 2000; done; }

sine() {
    time taskwise fit sine --tasks 1000 --shots 5 --queries 5 --learner ridge --regularizer tanh --out sine
    taskwise evaluate sine --diagnose
}

omniglot() {
    time taskwise fit "$TASKWISE_DATA/omniglot/images_background" --encoder conv4 --minutes 5 --out omniglot
    taskwise evaluate omniglot "$TASKWISE_DATA/omniglot/images_evaluation" --ways 20 --shots 1 --within-group
}

cifar() {
    time taskwise fit cifar-fs --encoder conv4 --minutes 20 --out cifar
    both_shots cifar
}

resnet_choice() {
    for setting in data.image_size={96,128,160} encoder.unit_length=false; do
        echo "$setting"
        both_shots $resnet "$TASKWISE_DATA/cifar-fs/val" --set data.max_per_class=60 --set "$setting"
    done
}

resnet() { both_shots $resnet "$TASKWISE_DATA/cifar-fs/test"; }

dino() {
    time taskwise fit cifar-fs --encoder $dino --set data.max_per_class=60 --out dino
    both_shots dino
}

for name in "$@"; do
    echo "== $name"
    "$name"
done
