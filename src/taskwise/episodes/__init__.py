"""The batched episode type, and the samplers that draw it."""

from taskwise.episodes.batch import Episodes, Examples
from taskwise.episodes.classes import ClassSampler
from taskwise.episodes.families import FAMILIES, FamilySampler
from taskwise.episodes.stream import Sampler, Source, Stream
from taskwise.episodes.tasks import TaskSampler

__all__ = [
    "FAMILIES",
    "ClassSampler",
    "Episodes",
    "Examples",
    "FamilySampler",
    "Sampler",
    "Source",
    "Stream",
    "TaskSampler",
]
