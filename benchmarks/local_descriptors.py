"""What the reconstruction head adds to the default one: `local_descriptors.py ENCODER FOLDER...`.

Both heads meet the same five-way episodes of each folder's classes, with 40 images of each. The differences
are paired, and their 95% intervals count classes.
"""

import sys

from taskwise.api.pretrained import Pretrained

FEW_IMAGES, EPISODES = {"data.max_per_class": 40}, 600

if __name__ == "__main__":
    name, *folders = sys.argv[1:]
    usual = Pretrained(name, set=FEW_IMAGES)
    local = Pretrained(name, set=FEW_IMAGES | {"learner.name": "reconstruction"})
    for folder in folders:
        for shots in (1, 5):
            pooled, rebuilt = (
                e.evaluate(folder, shots=shots, queries=10, episodes=EPISODES) for e in (usual, local)
            )
            gain = rebuilt.minus(pooled)
            print(
                f"{folder}, {shots} shots: {pooled.mean:.1%}, adds {100 * gain.mean:.1f} ± "
                f"{100 * gain.ci95:.1f}"
            )
