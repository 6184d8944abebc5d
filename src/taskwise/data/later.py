"""The settings for reading later data: any support, queries or test data that come after `fit`."""

from taskwise.config import DataConfig
from taskwise.data.base import Format
from taskwise.likelihoods import Likelihood

READING_SETTINGS = tuple(
    f"data.{name}" for name in ("decimal", "day_first", "date_format", "zone", "irregular", "keep_wild")
)
"""The settings that say how one file is to be read, and so may be given anew with each."""


class LaterConfig(DataConfig):
    """The settings for reading, together with what training learned, which a few rows could not show.

    Attributes:
        inputs: The run's format, which knows how the training data was spelled.
        targets: The run's classes, or the scale of its numbers.
    """

    inputs: Format
    targets: Likelihood
