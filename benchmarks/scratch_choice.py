"""Conv-4 against ResNet-6, by error on validation classes: `scratch_choice.py [DATA]...`.

Each trial has the same short time, so a cheaper network takes more steps. No test class is scored.
"""

import sys

from timing import DATA

import taskwise

TRIALS = {"cifar-fs": 3, "omniglot/images_background": 2}  # and the minutes of each
BRIEFLY = {"validation.checks": 1, "validation.episodes": 600, "validation.calibration_episodes": 0}

if __name__ == "__main__":
    for name in sys.argv[1:] or TRIALS:
        for encoder in ("conv4", "resnet6"):
            run = taskwise.fit(DATA / name, encoder=encoder, minutes=TRIALS[name], set=BRIEFLY)
            print(name, run.config.encoder.name, run.history.tail(1).to_dict("records"), flush=True)
