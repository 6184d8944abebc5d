"""Encoders: modules from a batch of inputs to a batch of feature vectors.

A built-in one is an `nn.Sequential` of named stages, which is what `encoder.tune` names.
"""

from taskwise.encoders.conv4 import Conv4
from taskwise.encoders.embedding import Embedding
from taskwise.encoders.mlp import Mlp
from taskwise.encoders.resnet5 import ResNet5
from taskwise.encoders.resnet6 import ResNet6
from taskwise.encoders.resnet12 import ResNet12

__all__ = ["Conv4", "Embedding", "Mlp", "ResNet5", "ResNet6", "ResNet12"]
