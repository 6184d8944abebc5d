"""Batches of episodes, and the samplers that draw them.

An episode is one few-shot problem: a *support* set of labelled examples to learn from, and *queries* to
predict. Its *shots* are the number of support examples (of each class, where classes are new), and its *ways*
the number of classes.
"""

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
