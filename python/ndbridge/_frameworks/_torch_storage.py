"""Guards a torch storage whose memory ndbridge has imported, so that it stays where it is.

exchange/torch_storage.c says when this is needed, and takes the guards off again.
"""

import functools
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from . import releases
from .torch import undisturbed, without_overrides


class _Guard:
    """Hides a method of one storage."""

    def __init__(self, method: str) -> None:
        self.method = method
        self.twin: Any = None  # What other processes get in place of the storage.

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise RuntimeError(
            f"{self.method}() would free memory that ndbridge is using: call it before you share "
            "the tensor, or on a clone(), or close the ndbridge.Array or Go object first"
        )


@functools.cache
def _guard_pickling() -> None:
    """Have multiprocessing send a copy of a guarded storage, which it would otherwise move."""
    reduce_storage = import_module("torch.multiprocessing.reductions").reduce_storage

    def reduce(storage: Any) -> Any:
        guard = vars(storage).get("share_memory_")
        if not isinstance(guard, _Guard):
            return reduce_storage(storage)
        guard.twin = storage.clone() if guard.twin is None else guard.twin.copy_(storage)
        return reduce_storage(guard.twin)

    pickler = import_module("multiprocessing.reduction").ForkingPickler
    pickler.register(sys.modules["torch"].UntypedStorage, reduce)


def _forbid_resizing(storage: Any) -> None:
    """Tensor.resize_ calls no method of the storage. Only numpy() stops it, and for good."""
    torch = sys.modules["torch"]
    torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()


def prepare(tensor: Any) -> tuple[Any, dict[str, _Guard]] | None:
    """Return a tensor's storage and the attributes that guard it, or None if it has no memory."""
    try:
        storage = without_overrides(sys.modules["torch"].Tensor.untyped_storage, tensor)
        if not storage.nbytes():
            return None
        on_host, is_resizable = storage.device.type == "cpu", storage.resizable()
    except RuntimeError:  # A subclass has shared some other tensor.
        return None
    except AttributeError:
        releases.require("torch")
        raise
    if on_host and is_resizable:
        with suppress(RuntimeError):  # NumPy is not installed.
            undisturbed(_forbid_resizing, storage)
    methods = ["resize_"]
    if on_host and not storage.is_shared():
        methods.append("share_memory_")
        _guard_pickling()
    return storage, {method: _Guard(method) for method in methods}
