"""Measuring how sure a prediction is: calibration, a forecast's widening, and the novelty of an input."""
