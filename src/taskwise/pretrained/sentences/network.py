"""A sentence model's network: from token ids to one vector for each text."""

import inspect
import json
from typing import Any, final

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from taskwise.errors import TaskwiseError, listing
from taskwise.pretrained.hubs import fetching, quiet_transformers
from taskwise.pretrained.sentences.card import Card, Layer, Pooling
from taskwise.pretrained.sentences.files import Folder, unsupported
from taskwise.pretrained.sentences.tokens import PADDING

_TOKENS_A_PASS = 1024  # on the CPU, where more would fall out of its caches
_REMEMBERED = 50_000  # texts whose vectors a frozen network keeps
_T5_FAMILY = ("t5", "mt5", "umt5")  # encoder-decoders, of which a sentence model uses only the encoder


@final
class SentenceNetwork(nn.Module):
    """Maps (n, tokens) ids, padded on the right with `PADDING`, to (n, d) vectors.

    Texts of similar length are batched together, so little is spent on padding. While its weights are
    frozen it remembers each text's vector, so a text that comes again, even in a later call, costs nothing.

    Args:
        card: What the model's files declare.
        load: Whether to fetch the pretrained weights. A stored run brings its own.
    """

    def __init__(self, card: Card, load: bool) -> None:
        super().__init__()
        with fetching(card.name):
            self.model = _transformer(card, load)
            self.token_layers = nn.Sequential(*(_layer(card.name, one, load) for one in card.token_layers))
            self.dense = nn.Sequential(*(_layer(card.name, one, load) for one in card.dense))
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
        """Leave the remembered texts out of a copy or a pickle."""
        return vars(self) | {"_remembered": {}}

    def _by_length(self, ids: Tensor) -> Tensor:
        lengths, order = (ids != PADDING).sum(1).clamp_min(1).sort(descending=True, stable=True)
        budget, start, parts = _TOKENS_A_PASS * (1 if ids.device.type == "cpu" else 32), 0, []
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
        states = self.token_layers(states)
        pooled = present & (torch.arange(ids.shape[1], device=ids.device) >= card.unpooled)
        vectors = self.dense(torch.cat([_pool(states, pooled, mode) for mode in card.pooling], 1))
        return (nn.functional.normalize(vectors, dim=1) if card.normalise else vectors)[:, : card.width]


@final
class _Dense(nn.Sequential):
    """A linear map and an activation. With a third module, the input passes that too and is added."""

    def forward(self, vectors: Tensor) -> Tensor:
        linear, activation, *shortcut = self
        outputs = activation(linear(vectors))
        return outputs + shortcut[0](vectors) if shortcut else outputs


@final
class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize(vectors, dim=-1)


def sentence_model(load: bool, card: str, weights: str | None = None) -> nn.Module:
    """The encoder `hf:NAME` for text.

    Args:
        load: Whether to fetch the pretrained weights.
        card: The model's `Card` as JSON.
        weights: A local folder that holds the model, which is unused here because the card names it.
    """
    return SentenceNetwork(Card.model_validate_json(card), load)


def _forget(network: SentenceNetwork, _: object) -> None:
    network._remembered = {}


def _pool(states: Tensor, mask: Tensor, mode: Pooling) -> Tensor:
    """Pool (n, tokens, d) states into (n, d) vectors, using only the tokens in the (n, tokens) mask."""
    if mode == "cls":
        return states[:, 0]
    if mode == "max":
        return states.masked_fill(~mask[..., None], -1e9).amax(1)
    weights = mask.to(states.dtype)
    if mode in ("weightedmean", "lasttoken"):
        weights = weights * torch.ones_like(weights).cumsum(1)
    if mode == "firsttoken":
        weights = weights * (weights.cumsum(1) == 1)
    if mode == "lasttoken":
        weights = weights * (weights == weights.amax(1, keepdim=True))
    total = weights.sum(1, keepdim=True).clamp_min(1)
    return (states * weights[..., None]).sum(1) / (total.sqrt() if mode == "mean_sqrt_len_tokens" else total)


def _transformer(card: Card, load: bool) -> nn.Module:
    with quiet_transformers() as library:
        config = library.AutoConfig.for_model(**json.loads(card.architecture))
        loader = library.AutoModelForTextEncoding if config.model_type in _T5_FAMILY else library.AutoModel
        if load:
            model, report = Folder(card.name, card.subfolder).load(loader, output_loading_info=True)
            # The library would fill these with random numbers.
            if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
                raise TaskwiseError(
                    f"{card.name} lacks weights that a {type(model).__name__} needs: {listing(missing, 3)}. "
                    "Get its files again, or name another model."
                )
        else:
            model = loader.from_config(config)
    if "decoder_input_ids" in inspect.signature(model.forward).parameters:
        raise unsupported(card.name, f"is an encoder-decoder of the type {config.model_type}")
    if hasattr(model, "pooler"):
        model.pooler = None  # BERT's extra layer, which sentence models skip
    return model.float()


def _layer(name: str, layer: Layer, load: bool) -> nn.Module:
    """Build one layer of the model of this name. Its `parts` have the names that its weights' file uses."""
    if layer.kind == "Normalize":
        return _Normalize()
    parts: dict[str, nn.Module]
    if layer.kind == "LayerNorm":
        parts = {"norm": nn.LayerNorm(layer.in_features)}
    else:
        widths = layer.in_features, layer.out_features
        parts = {
            "linear": nn.Linear(*widths, layer.bias),
            "activation_function": getattr(nn, layer.activation)(),
        }
        if layer.residual:
            parts["residual"] = nn.Identity() if widths[0] == widths[1] else nn.Linear(*widths, bias=False)
    if load:
        nn.ModuleDict(parts).load_state_dict(_weights(Folder(name, layer.folder)))
    return parts["norm"] if layer.kind == "LayerNorm" else _Dense(*parts.values())


def _weights(folder: Folder) -> dict[str, Tensor]:
    if path := folder.file("model.safetensors"):
        return load_file(path)
    if path := folder.file("pytorch_model.bin"):
        return torch.load(path, map_location="cpu", weights_only=True)
    raise FileNotFoundError(f"it lacks {folder.subfolder}/model.safetensors")
