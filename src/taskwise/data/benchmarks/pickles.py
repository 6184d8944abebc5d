"""Reading legacy pickles without running them: only plain containers and arrays are admitted."""

import codecs
import pickle
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import IO, Any

import numpy as np

from taskwise.errors import TaskwiseError


def _latin1(text: str, encoding: str) -> bytes:
    """Stands in for `_codecs.encode`, through which pickle protocol 2 stores bytes."""
    return codecs.latin_1_encode(text)[0]


_ADMITTED = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): np.zeros(1).__reduce__()[0],
    ("numpy.core.multiarray", "scalar"): np.int64(0).__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): np.zeros(1).__reduce_ex__(5)[0],
    ("collections", "OrderedDict"): OrderedDict,
    ("collections", "defaultdict"): defaultdict,
    ("_codecs", "encode"): _latin1,
    **{("builtins", kind.__name__): kind for kind in (list, dict, set, tuple)},
}


class _Restricted(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins"), name)
        if key not in _ADMITTED:
            raise pickle.UnpicklingError(f"it calls for {module}.{name}, which is not plain data")
        return _ADMITTED[key]


class _Fields(dict):
    """A pickled dict, in which a missing key is reported with the file's name."""

    name: object

    def __missing__(self, key: str) -> Any:
        raise TaskwiseError(f"{self.name} has no entry {key!r}. docs/formats.md lists the known layouts.")


def unpickle(file: IO[bytes], name: object) -> Any:
    """Load a pickle. Python 2 wrote most of these files, so text is Latin-1 and keys may be bytes."""
    try:
        content = _Restricted(file, encoding="latin1").load()
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise TaskwiseError(f"Cannot read {name}: {error}. Get the file again from its source.") from None
    if not isinstance(content, dict):
        return content
    fields = _Fields({as_str(key): value for key, value in content.items()})
    fields.name = name
    return fields


def read_pickle(path: Path) -> Any:
    """The plain arrays and containers in a pickle file."""
    with path.open("rb") as file:
        return unpickle(file, path)


def as_str(value: object) -> str:
    """A key or a name as text. Pickles from Python 2 hold them as bytes."""
    return value.decode("latin1") if isinstance(value, bytes) else str(value)
