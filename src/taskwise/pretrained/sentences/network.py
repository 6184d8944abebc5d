"""A sentence model's network: from token ids to one vector for each text."""

import json
from typing import Any, final

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from taskwise.errors import TaskwiseError
from taskwise.pretrained.hubs import fetching, quiet_transformers
from taskwise.pretrained.sentences.card import USUAL_MODEL, Card, Dense, Pooling, location, model_file
from taskwise.pretrained.sentences.tokens import PADDING

_TOKENS = 1024  # in one pass on the CPU: more would fall out of its caches
_REMEMBERED = 50_000  # texts whose vectors a frozen network keeps


@final
class SentenceNetwork(nn.Module):
    """Maps (n, tokens) ids, padded on the right with `PADDING`, to (n, d) vectors.

    Texts of like length go through together, so little is spent on padding. While its weights are frozen
    it remembers each text's vector, so that a text which comes again, even in a later call, costs nothing.

    Args:
        card: What the model's files declare.
        load: Whether to fetch the pretrained weights. A stored run brings its own.
    """

    def __init__(self, card: Card, load: bool) -> None:
        super().__init__()
        with quiet_transformers() as library, fetching(card.name):
            if load:
                model = library.AutoModel.from_pretrained(location(card.name), trust_remote_code=False)
            else:
                config = library.AutoConfig.for_model(**json.loads(card.architecture))
                model = library.AutoModel.from_config(config)
            if hasattr(model, "pooler"):
                model.pooler = None  # BERT's extra layer, which sentence models skip
            self.model = model.float()
            self.dense = nn.Sequential(*(_dense(card.name, layer, load) for layer in card.dense))
        self._card = card
        self._remembered: dict[bytes, Tensor] = {}
        self.register_load_state_dict_post_hook(_forget)

    def forward(self, ids: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            return self._vectors(ids)
        if self.model.training or any(weight.requires_grad for weight in self.parameters()):
            self._remembered = {}
            return self._by_length(ids)
        if len(self._remembered) > _REMEMBERED:
            self._remembered = {}
        known, keys = self._remembered, [row[row != PADDING].tobytes() for row in ids.long().cpu().numpy()]
        if new := {key: row for row, key in enumerate(keys) if key not in known}:
            known.update(zip(new, self._by_length(ids[list(new.values())]).float().cpu(), strict=True))
        return torch.stack([known[key] for key in keys]).to(ids.device)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle takes none of the texts along."""
        return vars(self) | {"_remembered": {}}

    def _by_length(self, ids: Tensor) -> Tensor:
        lengths, order = (ids != PADDING).sum(1).clamp_min(1).sort(descending=True, stable=True)
        budget, start, parts = _TOKENS * (1 if ids.device.type == "cpu" else 32), 0, []
        while start < len(ids):
            longest = int(lengths[start])
            rows = order[start : start + max(1, budget // longest)]
            parts.append(self._vectors(ids[rows, :longest]))
            start += len(rows)
        return torch.cat(parts)[order.argsort()]

    def _vectors(self, ids: Tensor) -> Tensor:
        present, card = ids != PADDING, self._card
        words = ids.long().where(present, getattr(self.model.config, "pad_token_id", None) or 0)
        states = self.model(input_ids=words, attention_mask=present.long()).last_hidden_state
        pooled = present & (torch.arange(ids.shape[1], device=ids.device) >= card.unpooled)
        vectors = self.dense(torch.cat([_pool(states, pooled, mode) for mode in card.pooling], 1))
        return nn.functional.normalize(vectors, dim=1) if card.normalise else vectors


def sentence_model(load: bool, card: str, weights: str | None = None) -> nn.Module:
    """The encoder `hf:NAME` for text.

    Args:
        load: Whether to fetch the pretrained weights.
        card: The model's `Card` as JSON.
        weights: A local folder that holds the model, which the card names already.
    """
    return SentenceNetwork(Card.model_validate_json(card), load)


def _forget(network: SentenceNetwork, _: object) -> None:
    network._remembered = {}


def _pool(states: Tensor, mask: Tensor, mode: Pooling) -> Tensor:
    """One vector for each text from its (n, tokens, d) states, of which the (n, tokens) mask count."""
    if mode == "cls":
        return states[:, 0]
    if mode == "max":
        return states.masked_fill(~mask[..., None], -1e9).amax(1)
    weights = mask.to(states.dtype)
    if mode in ("weightedmean", "lasttoken"):
        weights = weights * torch.ones_like(weights).cumsum(1)
    if mode == "lasttoken":
        weights = weights * (weights == weights.amax(1, keepdim=True))
    total = weights.sum(1, keepdim=True).clamp_min(1)
    return (states * weights[..., None]).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def _dense(name: str, layer: Dense, load: bool) -> nn.Module:
    linear = nn.Linear(layer.in_features, layer.out_features, layer.bias)
    if load:
        path = model_file(name, f"{layer.folder}/model.safetensors")
        if path is None:
            raise TaskwiseError(f"{name} has no safetensors file for {layer.folder}. Try {USUAL_MODEL}.")
        linear.load_state_dict({key.removeprefix("linear."): value for key, value in load_file(path).items()})
    return nn.Sequential(linear, getattr(nn, layer.activation)())
