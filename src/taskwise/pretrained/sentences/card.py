"""What a sentence model's own files declare, in the layout of sentence-transformers."""

import json
import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from taskwise.config import DataConfig
from taskwise.errors import TaskwiseError
from taskwise.pretrained.hubs import fetching, quiet_transformers

USUAL_MODEL = "hf:intfloat/e5-small-v2"
MULTILINGUAL_MODEL = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

Pooling = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
_POOLING_FLAGS: dict[str, Pooling] = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_PROMPT_IN_PROSE = re.compile(r'input text should start with "([^"\n]{1,40})"')  # as the E5 models say it
_UNSTATED_LENGTH = 512


class Dense(BaseModel, frozen=True):
    """A linear layer after the pooling.

    Attributes:
        folder: Where its weights lie among the model's files.
        in_features: The width that it takes.
        out_features: The width that it gives.
        bias: Whether it has a bias.
        activation: The function that follows it.
    """

    folder: str
    in_features: int
    out_features: int
    bias: bool = True
    activation: Literal["Tanh", "Identity", "ReLU", "GELU"]


class Card(BaseModel, frozen=True):
    """All that it takes to build a sentence model's network again, offline, and to feed it.

    Attributes:
        name: `hf:` and the model's name on the hub, or its folder.
        architecture: The transformer's configuration as JSON.
        length: The most tokens of a text that the model reads.
        prompt: What goes before every text.
        lower_case: Whether texts are put in lower case first.
        pooling: How the tokens' states become one vector. Several such vectors are joined.
        unpooled: How many tokens at the start, those of the prompt, the pooling leaves out.
        dense: The layers that follow the pooling.
        normalise: Whether the result is scaled to length 1.
    """

    name: str
    architecture: str
    length: int
    prompt: str = ""
    lower_case: bool = False
    pooling: list[Pooling] = ["mean"]
    unpooled: int = 0
    dense: list[Dense] = []
    normalise: bool = False

    @classmethod
    def of(cls, config: DataConfig) -> Self:
        """Read the files of the model that the `data` settings name."""
        return cls.read(config.text_encoder or USUAL_MODEL, config.text_length, config.text_prompt)

    @classmethod
    def read(cls, name: str, length: int | None = None, prompt: str | None = None) -> Self:
        """Read a model's files. A plain transformer, which declares nothing, is pooled by its mean.

        Args:
            name: `hf:` and the model's name on the hub, or its folder.
            length: The user's limit on tokens, in place of the model's own.
            prompt: The user's prompt, in place of the model's own.
        """
        if not reads_text(name):
            raise TaskwiseError(f"{name} does not read text. Name a sentence model, such as {USUAL_MODEL}.")
        with quiet_transformers() as library, fetching(name):
            config = library.AutoConfig.from_pretrained(location(name), trust_remote_code=False)
            tokenizer = library.AutoTokenizer.from_pretrained(location(name), trust_remote_code=False)
            if config.is_encoder_decoder:
                raise TaskwiseError(f"{name} writes text, and does not embed it. Try {USUAL_MODEL}.")
            settings, folders = _json(name, "sentence_bert_config.json"), _module_folders(name)
            pooling = _json(name, f"{folders['Pooling'][0]}/config.json") if folders["Pooling"] else {}
            positions = getattr(config, "max_position_embeddings", _UNSTATED_LENGTH)
            most = min(tokenizer.model_max_length, positions)
            if length is not None and length > most:
                raise TaskwiseError(f"{name} reads at most {most} tokens. Lower data.text_length to that.")
            prompt = _prompt(name) if prompt is None else prompt
            skips_prompt = prompt and not pooling.get("include_prompt", True)
            return cls(
                name=name,
                architecture=config.to_json_string(use_diff=False),
                length=length or settings.get("max_seq_length") or most,
                prompt=prompt,
                lower_case=settings.get("do_lower_case", False),
                pooling=_pooling(pooling),
                unpooled=len(tokenizer(prompt)["input_ids"]) - 1 if skips_prompt else 0,
                dense=[_dense(name, folder) for folder in folders["Dense"]],
                normalise=bool(folders["Normalize"]),
            )


def reads_text(name: str) -> bool:
    """Whether the encoder of this name is a model of the transformers library that takes tokens."""
    if not name.startswith("hf:"):
        return False
    with quiet_transformers() as library, fetching(name):
        config = library.AutoConfig.from_pretrained(location(name), trust_remote_code=False)
    return getattr(config, "vocab_size", None) is not None and not hasattr(config, "num_channels")


def location(name: str) -> str:
    """The name as the transformers library takes it."""
    return name.removeprefix("hf:")


def model_file(name: str, file: str) -> Path | None:
    """One of a model's files, fetched if need be, or None if it has no such file."""
    with quiet_transformers() as library:
        path = library.utils.cached_file(location(name), file, _raise_exceptions_for_missing_entries=False)
    return None if path is None else Path(path)


def _json(name: str, file: str) -> Any:
    path = model_file(name, file)
    return {} if path is None else json.loads(path.read_text("utf-8"))


def _module_folders(name: str) -> dict[str, list[str]]:
    """For each kind of module, the folders of those that the model has."""
    folders: dict[str, list[str]] = {"Transformer": [], "Pooling": [], "Dense": [], "Normalize": []}
    for module in _json(name, "modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind not in folders:
            raise TaskwiseError(f"{name} has a {kind} module, which taskwise cannot run. Try {USUAL_MODEL}.")
        folders[kind].append(module["path"])
    return folders


def _pooling(config: dict[str, Any]) -> list[Pooling]:
    """Newer files name the modes, and older ones have a flag for each."""
    if modes := config.get("pooling_mode"):
        return modes if isinstance(modes, list) else [modes]
    return [mode for flag, mode in _POOLING_FLAGS.items() if config.get(f"pooling_mode_{flag}")] or ["mean"]


def _dense(name: str, folder: str) -> Dense:
    config = _json(name, f"{folder}/config.json")
    return Dense(folder=folder, activation=config["activation_function"].rpartition(".")[2], **config)


def _prompt(name: str) -> str:
    """The prompt for classifying, else the default one, else the one that the model card asks for."""
    config = _json(name, "config_sentence_transformers.json")
    prompts = {key.lower(): prompt for key, prompt in config.get("prompts", {}).items() if prompt}
    if prompts:
        return prompts.get("classification") or prompts.get(
            str(config.get("default_prompt_name")).lower(), ""
        )
    readme = model_file(name, "README.md")
    asked = readme and _PROMPT_IN_PROSE.search(readme.read_text("utf-8", errors="replace"))
    return asked[1] if asked else ""
