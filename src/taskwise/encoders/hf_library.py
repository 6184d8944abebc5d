"""The transformers library, which is an optional dependency and a talkative one."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from taskwise.errors import TaskwiseError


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
