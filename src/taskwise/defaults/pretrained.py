"""Defaults for a pretrained encoder on tasks that share their classes or predict numbers."""

from taskwise.config import Settings
from taskwise.encoders.pretrained import is_pretrained


def sparing_pretrained(given: Settings) -> Settings:
    """Return settings that keep a pretrained encoder frozen or, if the user tunes it, lower its rate.

    The learning rates that suit a new network would undo the pretraining. MAML has only the encoder to adapt,
    so under MAML all of it is tuned. For any other encoder the result is empty.
    """
    if not is_pretrained(given.get("encoder.name", "")):
        return {}
    if given.get("learner.name") == "maml":
        return {"training.rate": 1e-4, "training.batch": 4}
    if given.get("encoder.tune", "none") == "none":
        return {"encoder.tune": "none"}
    return {"training.rate": 1e-4, "training.head_rate": 100.0, "training.batch": 4}
