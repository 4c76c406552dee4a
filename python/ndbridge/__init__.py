"""Tensors shared between Go, PyTorch, NumPy, JAX, CuPy and C, without a copy.

>>> a = ndbridge.from_dlpack(torch.zeros(2, 3))  # Any library's tensor.
>>> a[0, ::2].numpy()[:] = 1  # The torch tensor changes.

Importing this package imports no framework and starts no Go runtime.
"""

import sys as _sys

if _sys.platform != "linux":
    raise ImportError(f"ndbridge's Python package works only on Linux, not on {_sys.platform}.")

# The extension calls these modules, even from a finalizer at exit, when nothing can be imported.
from . import _frameworks, cuda  # noqa: F401
from ._array import byte_strings as _byte_strings  # noqa: F401
from ._array import elements as _elements  # noqa: F401
from ._calls.goroutines import to_goroutine
from ._core import Array, asarray, copy, empty, from_dlpack, full, set_num_threads, zeros
from ._core import __version__ as __version__
from ._diagnostics.leaks import leak_report, track_leaks
from ._diagnostics.logs import forward_logs
from ._diagnostics.profile import cpu_profile
from ._diagnostics.stats import Stats, stats
from ._export import export_model
from ._files import load, save
from ._frameworks import _torch_collate  # noqa: F401
from ._memory.allocators import PoolStats, clear_pool, pool_stats, set_allocator, set_memory_limit
from ._memory.scope import Scope, ScopeStats, scope, scope_stats
from ._memory.shared import empty_shared, is_shared, to_shared

__all__ = [
    "Array",
    "PoolStats",
    "Scope",
    "ScopeStats",
    "Stats",
    "asarray",
    "clear_pool",
    "copy",
    "cpu_profile",
    "cuda",
    "empty",
    "empty_shared",
    "export_model",
    "forward_logs",
    "from_dlpack",
    "full",
    "is_shared",
    "leak_report",
    "load",
    "pool_stats",
    "save",
    "scope",
    "scope_stats",
    "set_allocator",
    "set_memory_limit",
    "set_num_threads",
    "stats",
    "to_goroutine",
    "to_shared",
    "track_leaks",
    "zeros",
]
