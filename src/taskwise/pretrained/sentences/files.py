"""A sentence model's files, on the hub or in a folder, and the refusal of settings that we cannot follow."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from taskwise.errors import TaskwiseError
from taskwise.pretrained.hubs import quiet_transformers

USUAL_MODEL = "hf:intfloat/e5-small-v2"
MULTILINGUAL_MODEL = "hf:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(frozen=True)
class Folder:
    """One folder of a model's files. In the layout of sentence-transformers, each module has its own.

    Attributes:
        name: `hf:` and the model's name on the hub, or its path.
        subfolder: The folder's path within the model, which is empty for the top.
    """

    name: str
    subfolder: str = ""

    def file(self, file: str) -> Path | None:
        """The path of a file, which is fetched if need be, or None if there is no such file."""
        with quiet_transformers() as library:
            path = library.utils.cached_file(
                location(self.name),
                file,
                subfolder=self.subfolder,
                _raise_exceptions_for_missing_entries=False,
            )
        return None if path is None else Path(path)

    def json(self, file: str) -> Any:
        """The content of a JSON file, or an empty dictionary if there is no such file."""
        path = self.file(file)
        return {} if path is None else json.loads(path.read_text("utf-8"))

    def load(self, loader: Any, **options: Any) -> Any:
        """Load from here with one of the transformers library's `Auto` classes, running no foreign code."""
        return loader.from_pretrained(
            location(self.name), subfolder=self.subfolder, trust_remote_code=False, **options
        )

    def settings(self, file: str, known: Collection[str], fixed: Mapping[str, Any]) -> dict[str, Any]:
        """The content of a JSON file of settings, none of which may be passed over in silence.

        Args:
            file: The file's name.
            known: The settings that the caller follows, or that change no vector.
            fixed: Settings that are supported with only one value, and that value.
        """
        settings = self.json(file)
        for key, value in settings.items():
            if key not in known and value not in (None, {}, fixed.get(key)):
                where = Path(self.subfolder, file).as_posix()
                raise unsupported(self.name, f"sets {key} to {json.dumps(value)[:200]} in {where}")
        return settings


def location(name: str) -> str:
    """The model's name as the transformers library takes it."""
    return name.removeprefix("hf:")


def unsupported(name: str, fact: str) -> TaskwiseError:
    """The error for a model whose vectors we cannot reproduce. `fact` follows its name: "has a module"."""
    return TaskwiseError(
        f"{name} {fact}, which taskwise does not support. Name another model, such as {USUAL_MODEL}."
    )
