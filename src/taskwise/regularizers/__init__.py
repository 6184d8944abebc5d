"""Shu's regularizers. Each is designed to shrink one term of that paper's transfer bound.

`tanh` changes the network, `norm` adds to the learner's inner objective, and `l2sp` adds to the outer loss.
`diverse` adds to the inner objective or to the outer loss, depending on the learner.
"""

from taskwise.regularizers.diverse import Diverse
from taskwise.regularizers.l2sp import L2SP
from taskwise.regularizers.norm import with_norm
from taskwise.regularizers.tanh import with_tanh

__all__ = ["L2SP", "Diverse", "with_norm", "with_tanh"]
