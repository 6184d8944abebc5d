"""A learner of your own: `--learner kernel_learner:Kernel`, with this folder on PYTHONPATH."""

import torch
from torch import Tensor

from taskwise import Examples, Hyperparameter
from taskwise.learners import Learner, Predictor, Problem


class Kernel(Learner):
    """Predicts a mean of the support's targets, weighted by nearness (Nadaraya-Watson)."""

    def __init__(self, problem: Problem, width: float = 1.0) -> None:
        # Whatever is declared here is meta-learned, and a conditional policy sets it for each task.
        self.hyperparameters = {
            "width": Hyperparameter(width),
            "scale": Hyperparameter(5.0 if problem.classification else 1.0),
            "weights": Hyperparameter(1.0, per_example=True),
        }

    def fit(self, support: Examples, psi: dict[str, Tensor]) -> Predictor:
        tensors = {
            "points": support.inputs,  # (tasks, examples, features)
            "targets": support.dense_targets() * psi["scale"][:, None, None],
            "weights": psi["weights"] * support.mask,  # padding weighs nothing
            "width": psi["width"],
        }
        return Predictor(predict, tensors)


def predict(tensors: dict[str, Tensor], queries: Tensor) -> Tensor:
    squares = (queries[:, :, None] - tensors["points"][:, None]).square().sum(3)
    nearness = tensors["weights"][:, None] * torch.exp(-squares / tensors["width"][:, None, None] ** 2)
    return nearness @ tensors["targets"] / (nearness.sum(2, keepdim=True) + 1e-6)
