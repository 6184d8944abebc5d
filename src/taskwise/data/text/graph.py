"""How an exported graph takes text."""

import torch

from taskwise.data.base import GraphInput
from taskwise.pretrained.sentences.tokens import PADDING, Tokenizer


def token_input(name: str, tokenizer: Tokenizer) -> GraphInput:
    """Describe an input of token ids, of any width, whose tokenizer is written beside the graph."""
    example = torch.ones(3, min(5, tokenizer.length), dtype=torch.long)
    example[0, -1] = PADDING
    about = (
        f"token ids, padded on the right with {PADDING}, as `encode_batch` of the tokenizers library gives "
        "them with the .tokenizer.json beside this file"
    )
    return GraphInput(
        name,
        example,
        {"about": about},
        free_width=True,
        beside={"tokenizer.json": tokenizer.with_prompt_built_in()},
    )
