"""Stand-ins for the Visual Decathlon, as `domain/class/image` links in the folder that is named."""

import sys
from pathlib import Path

from timing import DATA

EACH = 40
DOMAINS = {  # the first three are the sources
    "cifar": sorted((DATA / "cifar-fs/train").iterdir()),
    "characters": sorted((DATA / "omniglot/images_background").glob("*/*/"))[::10],
    "photo": sorted((DATA / "pacs/kfold/photo").iterdir()),
    "sketch": sorted((DATA / "pacs/kfold/sketch").iterdir()),
    "cartoon": sorted((DATA / "pacs/kfold/cartoon").iterdir()),
    "new-characters": sorted((DATA / "omniglot/images_evaluation").glob("*/*/"))[::33],
}

if __name__ == "__main__":
    for domain, classes in DOMAINS.items():
        for number, folder in enumerate(classes):
            (made := Path(sys.argv[1], domain, f"{domain}-{number}")).mkdir(parents=True)
            for image in sorted(folder.iterdir())[: EACH if len(classes) > 7 else 2 * EACH]:
                (made / image.name).symlink_to(image.resolve())
