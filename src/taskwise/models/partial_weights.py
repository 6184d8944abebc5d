"""Completing a stored metalearner that lacks some tensors. Only a migration marks a folder as one."""

from collections.abc import Mapping

from torch import Tensor, nn

from taskwise.config import Config
from taskwise.encoders.pretrained import is_pretrained
from taskwise.errors import TaskwiseError, listing, warn
from taskwise.learners import Maml
from taskwise.models.assembly import assemble, imported_parts
from taskwise.models.metalearner import MetaLearner


def complete_weights(
    config: Config,
    shape: tuple[int, ...],
    outputs: int | None,
    tensors: Mapping[str, Tensor],
    network: nn.Module | None = None,
) -> tuple[Config, MetaLearner]:
    """Return the configuration as it would be stored today, and the metalearner with all of its tensors.

    What may be lacking is MAML's frozen weights and buffers, and whatever a module kept outside its state
    dict. A built-in encoder makes those again from the seed, and a pretrained one fetches them. For a
    user's module there is only the one that is passed now.

    Args:
        config: The stored configuration.
        shape: The shape of one input.
        outputs: As in `Problem`.
        tensors: The stored state dict.
        network: The caller's own encoder, which is copied.
    """
    meta = assemble(config, shape, outputs, network, load=False)
    if not _missing(meta, tensors):
        meta.load_state_dict(tensors)
        return config, meta
    if isinstance(meta.learner, Maml):  # it was trained without the running statistics that it lacks
        learner = config.learner.model_copy(update={"bare_norms": True})
        config = config.model_copy(update={"learner": learner})
        meta = assemble(config, shape, outputs, network, load=False)
    missing = _missing(meta, tensors)
    lack = (
        f"This was stored by an earlier taskwise, which left out {listing(map(_as_in_the_module, missing))}."
    )
    if missing and is_pretrained(config.encoder.name):
        try:
            meta = assemble(config, shape, outputs, load=True)
        except TaskwiseError as error:
            raise TaskwiseError(f"{lack} {error}") from error
    state = meta.state_dict()
    meta.load_state_dict({**tensors, **{name: state[name] for name in missing}})
    if missing and (network is not None or config.encoder.name in imported_parts(config)):
        warn(
            f"{lack} What is missing is taken from the module as it is now, so predictions are right only if "
            "it holds the values that it had in fit. If it does not, fit again."
        )
    return config, meta


def _missing(meta: MetaLearner, tensors: Mapping[str, Tensor]) -> list[str]:
    """List the state dict's buffers that were not stored. MAML holds frozen weights as buffers."""
    state = meta.state_dict()
    return [
        name
        for name, _ in meta.named_buffers(remove_duplicate=False)
        if name in state and name not in tensors
    ]


def _as_in_the_module(key: str) -> str:
    name = key.replace("/", ".")
    return name.removeprefix("learner.body.shared.").removeprefix("encoder.").removeprefix("network.")
