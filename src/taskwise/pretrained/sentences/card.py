"""Reading what a sentence model's files declare, so that our vectors are those of sentence-transformers."""

import re
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, field_validator
from torch import nn

from taskwise.config import DataConfig
from taskwise.errors import TaskwiseError
from taskwise.pretrained.hubs import fetching, quiet_transformers
from taskwise.pretrained.sentences.files import USUAL_MODEL, Folder, unsupported

Pooling = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken", "firsttoken"]
"""The modes of sentence-transformers. `firsttoken` is its `cls` where the pooling leaves out the prompt."""

_POOLING_FLAGS: dict[str, Pooling] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_POOLING_SETTINGS = ("pooling_mode", "include_prompt", "embedding_dimension", "word_embedding_dimension")
_LAYER_SETTINGS = {
    "Dense": ("in_features", "out_features", "bias", "activation_function", "use_residual"),
    "LayerNorm": ("dimension",),
    "Normalize": (),
    "Dropout": ("dropout",),
}
_ACTIVATIONS = (*nn.modules.activation.__all__, "Identity")
_MODEL_SETTINGS = (
    "prompts",
    "default_prompt_name",
    "truncate_dim",
    "similarity_fn_name",
    "requirements",
    "__version__",
)
# Early releases of sentence-transformers named the transformer's settings file after its architecture.
_TRANSFORMER_FILES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
_TRANSFORMER_SETTINGS = ("max_seq_length", "do_lower_case", "unpad_inputs", "query_length", "document_length")
_TEXT_IN_STATES_OUT = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}
_PROMPT_IN_PROSE = re.compile(r'input text should start with "([^"\n]{1,40})"')  # as the E5 models say it
_UNSTATED_LENGTH = 512
_NO_LIMIT = 10**9  # a tokenizer that states no limit has a number far above this


class Layer(BaseModel, frozen=True):
    """A module that maps each vector to another.

    Attributes:
        kind: Its class in sentence-transformers. `Normalize` scales the vector to length 1.
        folder: Where its weights lie among the model's files.
        in_features: The width that a `Dense` or a `LayerNorm` takes.
        out_features: The width that a `Dense` gives.
        bias: Whether a `Dense` has a bias.
        activation: The class in `torch.nn` that follows a `Dense`'s linear map.
        residual: Whether a `Dense` adds its input, through a second linear map if the widths differ.
    """

    kind: Literal["Dense", "LayerNorm", "Normalize"] = "Dense"
    folder: str
    in_features: int = 0
    out_features: int = 0
    bias: bool = True
    activation: str = "Tanh"
    residual: bool = False

    @field_validator("activation")
    @classmethod
    def _is_an_activation(cls, name: str) -> str:
        if name not in _ACTIVATIONS:
            raise ValueError(f"{name} is not an activation of torch.nn")
        return name


class Card(BaseModel, frozen=True):
    """All that is needed to build a sentence model's network again, offline, and to tokenise for it.

    A text goes through the fields in their order here: it gets the prompt, is cut into tokens, passes the
    transformer and the token layers, is pooled into one vector, and passes the remaining steps.

    Attributes:
        name: `hf:` and the model's name on the hub, or its folder.
        prompt: What goes before every text.
        lower_case: Whether texts are put in lower case.
        length: The most tokens of a text that the model reads.
        subfolder: Where the transformer and its tokenizer lie among the model's files.
        architecture: The transformer's configuration as JSON.
        token_layers: The layers that act on each token's state.
        unpooled: How many tokens at the start, those of the prompt, the pooling leaves out.
        pooling: How the tokens' states become one vector. The vectors of several modes are concatenated.
        dense: The layers that act on the pooled vector.
        normalise: Whether the result is then scaled to length 1.
        width: How many of its leading numbers are kept (`truncate_dim`), or None for all.
    """

    name: str
    prompt: str = ""
    lower_case: bool = False
    length: int
    subfolder: str = ""
    architecture: str
    token_layers: list[Layer] = []
    unpooled: int = 0
    pooling: list[Pooling] = ["mean"]
    dense: list[Layer] = []
    normalise: bool = False
    width: int | None = None

    @classmethod
    def of(cls, config: DataConfig, default: str = USUAL_MODEL) -> Self:
        """Read the files of the model that the `data` settings name, or else of the `default` one."""
        return cls.read(config.text_encoder or default, config.text_length, config.text_prompt)

    @classmethod
    def read(cls, name: str, length: int | None = None, prompt: str | None = None) -> Self:
        """Read a model's files, and refuse any module or setting that we could not follow.

        Args:
            name: `hf:` and the model's name on the hub, or its folder.
            length: The user's limit on tokens, in place of the model's own.
            prompt: The user's prompt, in place of the model's own.
        """
        with fetching(name):
            modules = _modules(name) if name.startswith("hf:") else []
        if not reads_text(name):
            raise TaskwiseError(f"{name} does not read text. Name a sentence model, such as {USUAL_MODEL}.")
        with quiet_transformers() as library, fetching(name):
            folder = modules[0][1] if modules else Folder(name)
            config, tokenizer = folder.load(library.AutoConfig), folder.load(library.AutoTokenizer)
            _require_plain_tokens(folder, tokenizer, has_modules=bool(modules))
            overall, settings = (
                (_model_settings(name), _transformer_settings(folder)) if modules else ({}, {})
            )
            token_layers, pooling, dense = _after_transformer(modules) if modules else _implied(config)
            prompt = _prompt(name, overall) if prompt is None else prompt
            lower_case = bool(settings.get("do_lower_case"))
            unpooled = 0
            if prompt and not pooling.get("include_prompt", True):
                ids = tokenizer(prompt.lower() if lower_case else prompt)["input_ids"]
                unpooled = len(ids) - (ids[-1] in tokenizer.all_special_ids)
            normalise = bool(dense) and dense[-1].kind == "Normalize"
            return cls(
                name=name,
                prompt=prompt,
                lower_case=lower_case,
                length=_length(name, config, tokenizer, settings.get("max_seq_length"), length),
                subfolder=folder.subfolder,
                architecture=config.to_json_string(use_diff=False),
                token_layers=token_layers,
                unpooled=unpooled,
                pooling=_modes(name, pooling, skips_prompt=unpooled > 0),
                dense=dense[:-1] if normalise else dense,
                normalise=normalise,
                width=overall.get("truncate_dim"),
            )


def reads_text(name: str) -> bool:
    """Whether the encoder of this name is a model of the transformers library that takes tokens."""
    if not name.startswith("hf:"):
        return False
    with quiet_transformers() as library, fetching(name):
        modules = Folder(name).json("modules.json")
        config = Folder(name, modules[0]["path"] if modules else "").load(library.AutoConfig)
    return getattr(config, "vocab_size", None) is not None and not hasattr(config, "num_channels")


def _modules(name: str) -> list[tuple[str, Folder]]:
    """Each module's class and folder, in the order in which they run. A plain transformer lists none."""
    modules = []
    for module in Folder(name).json("modules.json"):
        kind = module["type"].rpartition(".")[2]
        if not module["type"].startswith("sentence_transformers."):
            raise unsupported(name, f"has a module with code of its own, {module['type']}")
        if kind not in ("Transformer", "Pooling", *_LAYER_SETTINGS):
            raise unsupported(name, f"has a {kind} module")
        modules.append((kind, Folder(name, module["path"])))
    kinds = [kind for kind, _ in modules]
    if kinds and (kinds[0] != "Transformer" or "Transformer" in kinds[1:] or kinds.count("Pooling") != 1):
        raise unsupported(
            name, f"runs the modules {', '.join(kinds)} and not one Transformer and one Pooling"
        )
    return modules


def _model_settings(name: str) -> dict[str, Any]:
    fixed = {"model_type": "SentenceTransformer"}
    return Folder(name).settings("config_sentence_transformers.json", _MODEL_SETTINGS, fixed)


def _transformer_settings(folder: Folder) -> dict[str, Any]:
    files = (f"sentence_{architecture}_config.json" for architecture in _TRANSFORMER_FILES)
    found = (folder.settings(file, _TRANSFORMER_SETTINGS, _TEXT_IN_STATES_OUT) for file in files)
    return next(filter(None, found), {})


def _require_plain_tokens(folder: Folder, tokenizer: Any, has_modules: bool) -> None:
    """Refuse a transformer that needs more than its own weights and the ids of a stored tokenizer."""
    needs = {
        "has an adapter (adapter_config.json) that is not merged": folder.file("adapter_config.json"),
        f"has a tokenizer with no tokenizer.json, {type(tokenizer).__name__}": not tokenizer.is_fast,
        "sets split_special_tokens": tokenizer.split_special_tokens,
        "needs token_type_ids": any(tokenizer("a").get("token_type_ids", ())),
        "wraps its texts in a chat_template": tokenizer.chat_template and not has_modules,
    }
    for fact, holds in needs.items():
        if holds:
            raise unsupported(folder.name, fact)


def _after_transformer(modules: list[tuple[str, Folder]]) -> tuple[list[Layer], dict[str, Any], list[Layer]]:
    """The layers before the pooling, the pooling's settings, and the layers after it."""
    before: list[Layer] = []
    after: list[Layer] = []
    pooling: dict[str, Any] = {}
    for kind, folder in modules[1:]:
        if kind == "Pooling":
            pooling = folder.settings("config.json", (*_POOLING_SETTINGS, *_POOLING_FLAGS), {})
            if not pooling:
                raise FileNotFoundError(f"it lacks {folder.subfolder}/config.json")
        elif kind != "Dropout":  # which does nothing outside training
            acts_on = "sentence_embedding" if pooling else "token_embeddings"
            (after if pooling else before).append(_layer(kind, folder, acts_on))
    return before, pooling, after


def _implied(config: Any) -> tuple[list[Layer], dict[str, Any], list[Layer]]:
    """As `_after_transformer`, for a plain transformer. In a causal one only the last token sees them all."""
    is_causal = (config.architectures or [""])[0].endswith("ForCausalLM") and getattr(
        config, "is_causal", True
    )
    return [], {"pooling_mode": "lasttoken" if is_causal else "mean"}, []


def _layer(kind: Any, folder: Folder, acts_on: str) -> Layer:
    """Read a layer, which must take and give `acts_on`: the tokens' states, or else the pooled vector."""
    fixed = {"module_input_name": acts_on, "module_output_name": acts_on}
    settings = folder.settings("config.json", _LAYER_SETTINGS[kind], fixed)
    if settings.get("module_input_name", "sentence_embedding") != acts_on:
        raise unsupported(folder.name, f"has a {kind} module for the pooled vector before its Pooling")
    if kind != "Normalize" and not settings:
        raise FileNotFoundError(f"it lacks {folder.subfolder}/config.json")
    activation = settings.get("activation_function", "torch.nn.Tanh")
    if not activation.startswith("torch.nn.") or activation.rpartition(".")[2] not in _ACTIVATIONS:
        raise unsupported(folder.name, f"has a Dense module with the activation_function {activation}")
    return Layer(
        kind=kind,
        folder=folder.subfolder,
        in_features=settings.get("in_features", settings.get("dimension", 0)),
        out_features=settings.get("out_features", 0),
        bias=settings.get("bias", True),
        activation=activation.rpartition(".")[2],
        residual=settings.get("use_residual", False),
    )


def _modes(name: str, pooling: dict[str, Any], skips_prompt: bool) -> list[Pooling]:
    """The pooling modes, which newer files name, and for each of which older files have a flag."""
    modes = pooling.get("pooling_mode") or [
        mode for flag, mode in _POOLING_FLAGS.items() if pooling.get(flag)
    ]
    modes = [modes] if isinstance(modes, str) else modes or ["mean"]
    for mode in modes:
        if mode not in get_args(Pooling):
            raise unsupported(name, f"sets pooling_mode to {mode}")
    return ["firsttoken" if mode == "cls" and skips_prompt else mode for mode in modes]


def _length(name: str, config: Any, tokenizer: Any, declared: int | None, given: int | None) -> int:
    """The limit on tokens: the user's, else the declared one, else the most that the transformer takes."""
    positions = getattr(config, "max_position_embeddings", -1)
    limits = [limit for limit in (tokenizer.model_max_length, positions) if 0 < limit < _NO_LIMIT]
    most = min(limits, default=_UNSTATED_LENGTH)
    if given is not None and given > max(most, declared or 0):
        raise TaskwiseError(
            f"{name} reads at most {max(most, declared or 0)} tokens. Lower data.text_length to that."
        )
    return given or declared or most


def _prompt(name: str, settings: dict[str, Any]) -> str:
    """The prompt named `classification`, else the default one, else the one that the README asks for."""
    prompts = {key: prompt for key, prompt in (settings.get("prompts") or {}).items() if prompt}
    if prompts:
        names = [key for key in prompts if key.lower() == "classification"]
        return prompts.get(names[0] if names else settings.get("default_prompt_name"), "")
    readme = Folder(name).file("README.md")
    asked = readme and _PROMPT_IN_PROSE.search(readme.read_text("utf-8", errors="replace"))
    return asked[1] if asked else ""
