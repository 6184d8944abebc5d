"""The fifth stage of `fit`: calibrating the chosen model on errors that held-out tasks showed."""

from taskwise.fitting.choosing import Choice
from taskwise.fitting.held_out import calibrated, held_out_errors
from taskwise.fitting.preparing import Preparation
from taskwise.fitting.record import EpisodicRecord
from taskwise.fitting.training import Training
from taskwise.training.timing import Budget


def calibrate(
    training: Training, choice: Choice, preparation: Preparation, budget: Budget | None
) -> EpisodicRecord:
    """Calibrate the run's own model on the folds' errors or, without folds, on its validation part."""
    trained, validation = training.trained, choice.cross_validation
    errors = validation.errors if validation else [held_out_errors(trained, preparation.final, budget)]
    folds = validation.folds if validation else []
    return EpisodicRecord(calibrated(trained, errors), training.outcome, choice.losses, folds)
