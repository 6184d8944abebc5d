"""A device that is not there, with a GPU's rules.

Tensors stay on the CPU, so values are real. Those that were sent to the device are remembered by their
storage. They report it as their device, cannot be mixed with the others or handed to NumPy, and every read
that would make the host wait for a GPU is counted.
"""

import sys
from collections import Counter

import torch
from torch import Tensor, nn
from torch._C import _functorch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

NAME = "xpu"  # a name that PyTorch knows, and that taskwise treats like any accelerator's

_READS = {
    "item",
    "tolist",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "__format__",
    "allclose",
    "equal",
}
_READS |= {"nonzero", "unique", "masked_select", "linalg_cholesky", "linalg_eigh", "linalg_solve"}
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_CROSSING = {"copy_", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "_pack_padded_sequence"}


def _storage(value):
    if type(value) not in (Tensor, nn.Parameter):  # the exporter's tensors have none
        return None
    while _functorch.is_functorch_wrapped_tensor(value):
        value = _functorch.get_unwrapped(value)
    return value.untyped_storage()


def _is_there(value):
    return getattr(_storage(value), "on_the_device", False)


def _names_it(value):
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] == NAME


def _put_there(values):
    for value in tree_leaves(values):
        if (storage := _storage(value)) is not None:
            storage.on_the_device = True
    return values


class PretendDevice(TorchFunctionMode):
    """Within this, `device=NAME` works. `waits` counts the blocking reads, by where taskwise made them."""

    def __init__(self):
        super().__init__()
        self.waits, self.operations = Counter(), 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("device", "_parse_to", "__set__"):
            return func(*args, **kwargs)
        if name in ("to", "cpu", "type_as"):
            return self._moved(name, args, kwargs)
        if kwargs.get("device") is not None:
            if not _names_it(kwargs["device"]):
                return func(*args, **kwargs)
            return _put_there(func(*args, **kwargs | {"device": "cpu"}).clone())
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, Tensor)]
        there = [value for value in tensors if _is_there(value)]
        if not there:
            return func(*args, **kwargs)
        self.operations += 1
        self._check(name, args, tensors, there)
        result = func(*args, **kwargs)
        return result if name in _CROSSING and not _is_there(args[0]) else _put_there(result)

    def _attribute(self, getter, tensor):
        if not _is_there(tensor):
            return getter(tensor)
        spoofed = {"device": torch.device(NAME), "is_cpu": False}
        name = getattr(getter.__self__, "__name__", "")
        return spoofed[name] if name in spoofed else _put_there(getter(tensor))

    def _moved(self, name, args, kwargs):
        tensor, wanted = args[0], [*args[1:], *kwargs.values()]
        places = [w for w in wanted if isinstance(w, str | torch.device | Tensor)]
        was_there = _is_there(tensor)
        goes_there = name != "cpu" and (_names_it(places[0]) or _is_there(places[0]) if places else was_there)
        args, kwargs = tree_map(lambda value: "cpu" if _names_it(value) else value, (args, kwargs))
        result = getattr(Tensor, name)(*args, **kwargs)
        if was_there and not goes_there:
            self._wait()
        result = result if was_there == goes_there else result.clone()
        return _put_there(result) if goes_there else result

    def _check(self, name, args, tensors, there):
        if name in ("numpy", "__array__"):
            raise TypeError("Cannot convert a tensor on the device to NumPy.")
        indices = [i for i in tree_leaves(args[1]) if isinstance(i, Tensor)] if name in _INDEXING else []
        if name in _READS or any(index.dtype == torch.bool and _is_there(index) for index in indices):
            self._wait()
        if name in _CROSSING or (name == "__setitem__" and not indices):
            return
        allowed = indices if _is_there(args[0] if args else None) else []  # the host may index the device
        if any(t.ndim and not _is_there(t) and not any(t is index for index in allowed) for t in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}.")

    def _wait(self):
        frame = sys._getframe()
        while frame.f_back and "/taskwise/" not in frame.f_code.co_filename.replace("\\", "/"):
            frame = frame.f_back
        self.waits[f"{frame.f_globals['__name__']}:{frame.f_lineno}"] += 1
