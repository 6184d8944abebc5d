"""Learning methods LM(D; ψ): from a support set and hyperparameters to a predictor."""

from taskwise.learners.base import ClosedFormLearner, Learner, Predictor, Problem, linear
from taskwise.learners.bilevel import Bilevel
from taskwise.learners.copula import Copula
from taskwise.learners.gaussian import Gaussian
from taskwise.learners.gp import Process
from taskwise.learners.logistic import Logistic
from taskwise.learners.maml import Maml
from taskwise.learners.prototype import Prototype
from taskwise.learners.reconstruction import Reconstruction
from taskwise.learners.ridge import Ridge
from taskwise.learners.svm import Svm
from taskwise.likelihoods.prediction import Prediction

LEARNERS: dict[str, type[Learner]] = {
    "prototype": Prototype,
    "gaussian": Gaussian,
    "reconstruction": Reconstruction,
    "ridge": Ridge,
    "svm": Svm,
    "logistic": Logistic,
    "bilevel": Bilevel,
    "maml": Maml,
    "gp": Process,
}
"""The learners that take any encoder's features."""

PAIRED_LEARNERS: dict[str, type[Learner]] = {"copula": Copula}
"""The learners that take one particular encoder's."""

__all__ = [
    "Bilevel",
    "ClosedFormLearner",
    "Copula",
    "Gaussian",
    "Learner",
    "Logistic",
    "Maml",
    "Prediction",
    "Predictor",
    "Problem",
    "Process",
    "Prototype",
    "Reconstruction",
    "Ridge",
    "Svm",
    "linear",
]
