"""Importing the optional transformers library quietly, and reporting a model that cannot be loaded."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from taskwise.errors import TaskwiseError
from taskwise.networks.layers import first_line


@contextmanager
def quiet_transformers() -> Iterator[ModuleType]:
    """Yield the library with its logging and progress bars off, and restore both afterwards."""
    try:
        import transformers
    except ImportError:
        raise TaskwiseError(
            'hf: encoders need transformers. Install the extra: pip install ".[hf]".'
        ) from None
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if bars:
        logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def fetching(name: str, weights: str | None = None) -> Iterator[None]:
    """Turn any failure to load the model `name` into a `TaskwiseError` with a remedy.

    Hubs and loaders raise many kinds of exception, so all are caught. `weights` is the user's local copy.
    """
    try:
        yield
    except TaskwiseError:
        raise
    except Exception as error:
        cause = first_line(error)
        if not weights and name.startswith("hf:") and Path(name.removeprefix("hf:")).is_dir():
            raise TaskwiseError(
                f"Cannot load {name} ({cause}). Check that the folder holds all of the model's files."
            ) from error
        local = "as hf:FOLDER" if name.startswith("hf:") else "with --set encoder.weights=PATH"
        remedy = (
            "Check that the file holds that network's weights"
            if weights
            else f"Check the name and the connection, or give a local copy {local}"
        )
        raise TaskwiseError(f"Cannot load {name} from {weights or 'its hub'} ({cause}). {remedy}.") from error
