"""Fetching pretrained models, and the transformers library, which is optional and talkative."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from taskwise.errors import TaskwiseError
from taskwise.networks.layers import first_line


@contextmanager
def quiet_transformers() -> Iterator[ModuleType]:
    """Yield the library with its notes and progress bars off, and then put them back as they were."""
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
    """Hubs and loaders fail in many ways and many libraries; the remedy is the same for all."""
    try:
        yield
    except TaskwiseError:
        raise
    except Exception as error:
        cause = first_line(error)
        local = "as hf:FOLDER" if name.startswith("hf:") else "with --set encoder.weights=PATH"
        remedy = (
            "Check that the file holds that network's weights"
            if weights
            else f"Check the name and the connection, or give a local copy {local}"
        )
        raise TaskwiseError(f"Cannot load {name} from {weights or 'its hub'} ({cause}). {remedy}.") from error
