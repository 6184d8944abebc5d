"""How much of a pretrained encoder is trained where tasks share their outputs."""

from taskwise.config import Settings
from taskwise.encoders.pretrained import is_pretrained


def sparing_pretrained(given: Settings) -> Settings:
    """A pretrained encoder stays frozen unless the user tunes it, and then moves in small steps.

    The rates that suit a new network would undo its pretraining. MAML has nothing else to adapt, so there
    all of it is tuned by default.
    """
    if not is_pretrained(given.get("encoder.name", "")):
        return {}
    if given.get("learner.name") == "maml":
        return {"training.rate": 1e-4, "training.batch": 4}
    if given.get("encoder.tune", "none") == "none":
        return {"encoder.tune": "none"}
    return {"training.rate": 1e-4, "training.head_rate": 100.0, "training.batch": 4}
