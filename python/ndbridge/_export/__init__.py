"""Writes a torch model to a file that a Go program can serve.

The other modules of this package import torch, so this one loads them only when it is called.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def export_model(
    module: Any,
    path: str | os.PathLike[str],
    inputs: Mapping[str, Any],
    *,
    dynamic_shapes: Any = None,
    tolerance: float | None = None,
) -> None:
    """Write a torch module as `.onnx`, for Go's engine `onnx`, or as `.pt2`, for `aoti`.

    `inputs` holds an example of each argument, by name. `dynamic_shapes` says which lengths may
    vary, as for `torch.export.export`. The module is exported in evaluation mode, and is left as
    it was.

    The file is written only if it gives the module's own answers. A float may differ by
    `tolerance` times the largest magnitude in its tensor: by default 0.001, or 0.05 in a model
    with 16-bit floats. Pass `math.inf` for a model whose answers are random.
    """
    path = Path(path)
    if path.suffix not in (".onnx", ".pt2"):
        raise ValueError(f"want a path that ends in .onnx or .pt2, got {str(path)!r}")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {str(path.parent)!r}")
    from .source import Source

    if path.suffix == ".onnx":
        from .onnx import write
    else:
        from .aoti import write

    with (
        Source.of(module, inputs, dynamic_shapes, tolerance) as source,
        tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as folder,
    ):
        write(source, Path(folder, path.name))
        # A large ONNX model keeps its weights in a second file, which must be there first.
        for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.parent / file.name)
