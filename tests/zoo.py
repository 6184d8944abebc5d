"""Modules as users write them. Run as a script, it loads stored models into freshly initialised ones."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from timm.models._efficientnet_blocks import SqueezeExcite
from timm.models._efficientnet_builder import decode_arch_def
from torch import nn

import taskwise


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.rnn = kind(2, 3, batch_first=True, bidirectional=kind is nn.GRU)

    def forward(self, x):
        return self.rnn(x)[0][:, -1]


class FusedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(2, 4)

    def forward(self, x):
        heads = self.project(x)[:, None]
        return nn.functional.scaled_dot_product_attention(heads, heads, heads).mean(2)


class Sentences(nn.Module):
    """It reads each length off the padding, and so fails on a row of nothing but padding."""

    def __init__(self):
        super().__init__()
        self.words, self.rnn = nn.Embedding(9, 3, padding_idx=0), nn.GRU(3, 4, batch_first=True)

    def forward(self, ids):
        lengths = (ids > 0).sum(1).cpu()
        packed = nn.utils.rnn.pack_padded_sequence(self.words(ids), lengths, True, enforce_sorted=False)
        return self.rnn(packed)[1][0]


class TwoNames(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Linear(3, 4), nn.BatchNorm1d(4)
        self.whole = nn.Sequential(self.first, self.norm, nn.Tanh())

    def forward(self, x):
        return self.whole(x)


class NormOverTime(nn.BatchNorm1d):
    """A subclass that does more than normalise, and whose batch is not the module's."""

    def forward(self, x):
        return super().forward(x.transpose(0, 1).flatten(0, 1)).unflatten(0, (x.shape[1], -1)).sum(0).tanh()


class Waves(nn.Module):
    """It holds random tensors in the three ways that PyTorch allows, and a result of its last pass."""

    def __init__(self):
        super().__init__()
        self.register_buffer("rates", torch.randn(3, 1).expand(-1, 4))
        self.register_buffer("phases", torch.randn(4), persistent=False)
        self.heights, self.out, self.last = torch.randn(4), nn.Linear(4, 4), None

    def forward(self, x):
        self.last = self.out((x @ self.rates + self.phases).sin() * self.heights)
        return self.last


class Viewed(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(3, 2, 3, 2)

    def forward(self, x):
        return self.convolution(x).view(len(x), -1).tanh()


def used_twice():
    layer, norm = nn.Linear(3, 3), nn.BatchNorm1d(3)
    return nn.Sequential(layer, norm, nn.Tanh(), layer, norm)


def tied():
    network = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
    network[2].weight = network[0].weight
    return network


def frozen():
    backbone = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).requires_grad_(False)
    backbone[1].running_mean.normal_()
    return nn.Sequential(backbone, nn.Tanh(), nn.Linear(4, 4))


def reparametrised():
    return nn.Sequential(nn.utils.weight_norm(nn.Linear(3, 4)), nn.Tanh(), nn.Linear(4, 4))


def transformer():
    return nn.Sequential(nn.Linear(2, 4), nn.TransformerEncoderLayer(4, 2, 8, batch_first=True))


def narrow(kind, **options):
    """timm's own stem, head, and one block of each type. More of them would show nothing more."""
    blocks = decode_arch_def([["ds_r1_k3_s1_e1_c8_se0.25"], ["ir_r1_k3_s2_e2_c8_se0.25"]])
    return kind(blocks, num_classes=0, stem_size=8, num_features=8, **options)


def efficientnet():
    return narrow(timm.models.EfficientNet, act_layer=nn.SiLU)


def mobilenetv3():
    gate = partial(SqueezeExcite, gate_layer="hard_sigmoid")
    return narrow(timm.models.MobileNetV3, act_layer=nn.Hardswish, se_layer=gate)


def vit():
    return timm.models.VisionTransformer(8, 4, num_classes=0, embed_dim=8, depth=1, num_heads=2)


@dataclass(frozen=True)
class Animal:
    make: Callable[[], nn.Module]
    shape: tuple[int, ...]
    batched: bool = True
    order: int = 2
    integers: bool = False

    def inputs(self, *counts):
        random = torch.Generator().manual_seed(len(counts))
        if not self.integers:
            return torch.randn(*counts, *self.shape, generator=random)
        lengths = torch.randint(1, self.shape[0] + 1, (*counts, 1), generator=random)
        return torch.randint(1, 9, (*counts, *self.shape), generator=random) * (torch.arange(4) < lengths)


ZOO = {
    "lstm": Animal(lambda: Recurrent(nn.LSTM), (3, 2), batched=False),
    "gru": Animal(lambda: Recurrent(nn.GRU), (3, 2), batched=False),
    "transformer": Animal(transformer, (3, 2)),
    "fused attention": Animal(FusedAttention, (3, 2)),
    "packed tokens": Animal(Sentences, (4,), batched=False, integers=True),
    "two names": Animal(TwoNames, (3,)),
    "used twice": Animal(used_twice, (3,)),
    "norm over time": Animal(lambda: nn.Sequential(nn.Linear(2, 4), NormOverTime(4)), (3, 2), batched=False),
    "tied": Animal(tied, (3,)),
    "frozen": Animal(frozen, (3,)),
    "buffers": Animal(Waves, (3,)),
    "weight norm": Animal(reparametrised, (3,)),
    "viewed": Animal(Viewed, (3, 5, 5)),
    "efficientnet": Animal(efficientnet, (3, 8, 8)),
    "mobilenetv3": Animal(mobilenetv3, (3, 8, 8), order=1),
    "vit": Animal(vit, (3, 8, 8)),
}


def answers(model, animal):
    queries = animal.inputs(5).numpy()
    return model.predict_proba(queries) if hasattr(model, "classes_") else model.predict(queries)


if __name__ == "__main__":
    for folder in sorted(Path(sys.argv[1]).glob("*/*/")):
        animal = ZOO[folder.parent.name]
        np.save(f"{folder}.npy", answers(taskwise.load(folder, encoder=animal.make()), animal))
