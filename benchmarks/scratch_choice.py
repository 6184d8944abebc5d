"""Conv-4 against ResNet-6, by error on validation classes: `scratch_choice.py [DATA]...`.

Each trial has the same short time, so a cheaper network takes more steps. No test class is scored.
"""

import sys

from timing import DATA

import taskwise

# The minutes of each trial, and the network that the data does not get by default.
TRIALS = {"cifar-fs": (3, "resnet6"), "omniglot/images_background": (2, "conv4")}
BRIEFLY = {"validation.checks": 1, "validation.episodes": 600, "validation.calibration_episodes": 0}

if __name__ == "__main__":
    for name in sys.argv[1:] or TRIALS:
        minutes, rival = TRIALS[name]
        for encoder in (None, rival):
            run = taskwise.fit(DATA / name, encoder=encoder, minutes=minutes, set=BRIEFLY)
            print(name, run.config.encoder.name, run.history.tail(1).to_dict("records"), flush=True)
