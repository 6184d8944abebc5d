"""Domain generalisation (Shu, section 7): train on *source* domains, and test on an unseen *target* domain.

The model is a feature *extractor* with linear heads (`classifier`). A method in `methods` trains it in one or
more *phases* (`job`, `training`), and `scoring` then measures it on the targets.
"""
