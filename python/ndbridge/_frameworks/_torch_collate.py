"""Teaches torch's default_collate to stack arrays, as it stacks NumPy's."""

from collections.abc import Sequence
from typing import Any

from .._core import Array
from ._imports import after_import


def _register(module: Any) -> None:
    def collate_arrays(batch: Sequence[Any], *, collate_fn_map: Any = None) -> Any:
        tensors = [item.torch() if isinstance(item, Array) else item for item in batch]
        return module.collate_tensor_fn(tensors, collate_fn_map=collate_fn_map)

    module.default_collate_fn_map.setdefault(Array, collate_arrays)


# The documentation of default_collate names this table as the way to extend it.
after_import("torch.utils.data._utils.collate", _register)
