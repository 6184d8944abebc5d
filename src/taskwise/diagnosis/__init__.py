"""What can be measured of a trained run beyond its score: the gap, the bounds and its fits."""
