#!/usr/bin/env bash
# The commands behind docs/results.md and the figures for images: `results.sh NAME...` writes into the current folder.
# TASKWISE_DATA must hold omniglot, cifar-fs, mini-imagenet and pacs.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
resnet=timm:resnet18.a1_in1k
dino=hf:facebook/dinov2-small

both_shots() { for shots in 1 5; do taskwise evaluate "$@" --shots $shots --episodes 2000; done; }
study() { taskwise study "$2" --out "$1" --resume "${@:3}"; }

sine() {
    taskwise fit sine --tasks 1000 --shots 5 --queries 5 --learner ridge --regularizer tanh --out sine
    taskwise evaluate sine --diagnose
}

gap_tasks() { study gap-tasks gap-vs-tasks; }
gap_shots() { study gap-shots gap-vs-shots; }

long=(--budget paper --seeds 5 --set study.checks=10 --set study.test_tasks=5000)
gap_shots_long() {
    study gap-shots-long gap-vs-shots "${long[@]}" --learner bilevel \
        --set 'study.tasks=[333]' --set 'study.shots=[3,10]' --set 'study.many_shots=[]'
}

figure3_search() { python "$here/figure3_search.py"; }
figure3() {
    study figure3 regularizers-sine --budget paper --seeds 3 --set study.checks=10 --set study.test_tasks=2000 \
        --set 'study.tasks=[100,1000,3333]' --set 'study.solvers=["ten-step"]'
}
gap_tasks_long() { study gap-tasks-long gap-vs-tasks "${long[@]}" --set 'study.tasks=[10,100,1000]'; }

gap_images() {
    local small=(--data "$TASKWISE_DATA/cifar-fs" --set data.max_per_class=60 --set encoder.width=32 --seeds 3)
    small+=(--set study.image_seeds=3 --set study.checks=1 --set study.image_test_tasks=100 --set study.visits=1)
    study gap-tasks-images gap-vs-tasks "${small[@]}" --set study.image_visits=1000 \
        --set 'study.tasks=[10,100,1000]' --set 'study.shots=[1]'
    study gap-shots-images gap-vs-shots "${small[@]}" --set study.image_visits=300 --learner prototype \
        --set 'study.tasks=[100]' --set 'study.shots=[1,5,20]' --set study.queries=1
}

training_tricks() { mkdir -p tricks && (cd tricks && OMP_NUM_THREADS=1 python "$here/training_tricks.py" 720); }

within_alphabets() {
    taskwise evaluate "$1" "$TASKWISE_DATA/omniglot/images_evaluation" --ways 20 --shots 1 --within-group
}
omniglot() {
    taskwise fit "$TASKWISE_DATA/omniglot/images_background" --minutes 5 --out omniglot
    within_alphabets omniglot
}
omniglot_minimal() {
    for alphabet in Balinese Early_Aramaic Greek Korean Latin; do  # Lake's first small background set
        mkdir -p five-alphabets && cp -r "$TASKWISE_DATA/omniglot/images_background/$alphabet" five-alphabets
    done
    taskwise fit five-alphabets --steps 1500 --set 'data.held_out=[0,0]' --out omniglot-minimal
    within_alphabets omniglot-minimal
}

cifar_minutes() {
    for seed in ${SEEDS:-0 1 2}; do
        taskwise fit cifar-fs --minutes 20 --seed "$seed" --out "cifar-minutes-$seed" --resume
        both_shots "cifar-minutes-$seed"
    done
}

local_descriptors() {
    python "$here/local_descriptors.py" $resnet "$TASKWISE_DATA"/{cifar-fs,mini-imagenet}/{val,test}
}

resnet_choice() {
    for setting in data.image_size={96,128,160} encoder.unit_length=false; do
        echo "$setting"
        both_shots $resnet "$TASKWISE_DATA/cifar-fs/val" --set data.max_per_class=60 --set "$setting"
    done
}

resnet() { both_shots $resnet "$TASKWISE_DATA/cifar-fs/test"; }

dino() {
    taskwise fit cifar-fs --encoder $dino --set data.max_per_class=40 --out dino --resume
    both_shots dino
}

few_shot() { study few-shot few-shot --data cifar-fs --set study.steps=300 --set data.max_per_class=100; }
overfit() {
    study "$1" cross-domain --test-data "$TASKWISE_DATA/mini-imagenet/test" --seeds 3 --learner prototype \
        --set data.max_per_class=20 --set 'training.augment=[]' --set study.batch=1 --set study.episodes=500 "${@:2}"
}
overfit_scratch() { overfit overfit-scratch --data cifar-fs --set encoder.width=32 --set study.steps=1200; }
overfit_pretrained() {
    overfit overfit-pretrained --data "$TASKWISE_DATA/cifar-fs/train" --set 'data.held_out=[0.25,0.5]' \
        --encoder $resnet --set encoder.tune=layer4 --set data.image_size=64 --set 'study.shots=[5]' \
        --set study.steps=50 --set training.optimizer=adam --set training.rate=0.003 --set training.weight_decay=0
}
policies() { study policies policies; }
wrong_labels() { study wrong-labels policies --data cifar-fs --set data.max_per_class=60 --set 'study.families=[]'; }
stability() { python "$here/stability.py"; }
recipes() { python "$here/recipes.py"; }
shortcut() { python "$here/shortcut.py"; }

pacs_choice() { python "$here/pacs_choice.py"; }
pacs() { study pacs-table pacs --data "$TASKWISE_DATA/pacs" --set data.image_size=112; }
held_out() { taskwise domains "$TASKWISE_DATA/pacs" --holdout all --out "$1" --resume "${@:2}"; }
pacs_resnet() { held_out pacs-resnet --method agg; }
pacs_dino() { held_out pacs-dino --method agg --encoder $dino --set data.max_per_class=50; }

decathlon() {
    [ -d stand-ins ] || python "$here/stand_ins.py" stand-ins
    study decathlon decathlon --data stand-ins --set data.image_size=64 --set study.steps=150 \
        --set 'study.targets=["sketch","cartoon","new-characters"]' --set 'study.methods=["agg","metareg-fl","feature-critic"]'
}

for name in "$@"; do
    echo "== $name"
    time "$name"
done
