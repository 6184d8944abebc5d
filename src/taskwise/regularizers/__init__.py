"""Shu's regularizers, each read off a term of the transfer bound.

`tanh` edits the network, `norm` the learner's declarations, `l2sp` the outer loss, and `diverse`
whichever objective its gradient can reach.
"""

from taskwise.regularizers.diverse import Diverse
from taskwise.regularizers.l2sp import L2SP
from taskwise.regularizers.norm import with_norm
from taskwise.regularizers.tanh import with_tanh

__all__ = ["L2SP", "Diverse", "with_norm", "with_tanh"]
