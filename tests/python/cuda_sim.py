"""Runs programs on the simulated CUDA driver."""

import functools
import os
import sys
from pathlib import Path

from support import ROOT, run

CUDA = ROOT / "tests/cuda"


@functools.cache
def simulator():
    run("flock", CUDA / "libcuda", "make", "-C", CUDA / "libcuda")
    return ROOT / "build/cudasim"


def environment(*python_path, libraries=(), **variables):
    """With the simulated driver, and the stand-ins for torch, CuPy and JAX."""
    python_path = [*python_path, CUDA / "peers", CUDA / "suite", ROOT / "tests/python"]
    return {
        **os.environ,
        "CUDASIM_DIR": str(simulator()),
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, [simulator() / "current", *libraries])),
        "PYTHONPATH": os.pathsep.join(map(str, python_path)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        **variables,
    }


def suite_command():
    options = ["-qx", "-p", "no:cacheprovider", "-c", os.devnull, "--rootdir", CUDA]
    return [sys.executable, "-m", "pytest", *options, CUDA / "suite"]


def nvidia_file(pattern):
    import nvidia

    return next(path for folder in nvidia.__path__ for path in Path(folder).glob(pattern))
