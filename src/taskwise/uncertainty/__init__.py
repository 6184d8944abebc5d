"""How sure a prediction is: calibration, intervals, sets and novelty."""
