"""Runs programs on the simulated GPU."""

import functools
import os
import re
import zipfile
from pathlib import Path

from support import ROOT, run

CUDA = ROOT / "tests/cuda"


@functools.cache
def _simulated_environment(*options):
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables = run(CUDA / "simulate", *options, "env", "-0", env=clean).stdout.split("\0")[:-1]
    return dict(variable.split("=", 1) for variable in variables)


def environment(*python_path, libraries=(), with_jax=False, **variables):
    """That of tests/cuda/simulate, with the suite's helpers."""
    simulated = _simulated_environment(*["--jax"] * with_jax)
    python_path = [*python_path, CUDA / "suite", ROOT / "tests/python"]
    if with_jax:
        python_path.append(simulated["PYTHONPATH"])
        variables["JAX_PLATFORMS"] = "cuda,cpu"
    return {
        **simulated,
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, [simulated["LD_LIBRARY_PATH"], *libraries])),
        "PYTHONPATH": os.pathsep.join(map(str, python_path)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        **variables,
    }


def build_examples(folder):
    """The example and the suite's Go package, as a C library and an unpacked wheel."""
    packages = "./examples/cuda/affine", "./tests/cuda/testdata/bodies"
    run("go", "run", "./cmd/ndbridge", "build", "-o", folder, *packages, cwd=ROOT)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder)
    return folder


def nvidia_file(pattern):
    import nvidia

    return next(path for folder in nvidia.__path__ for path in Path(folder).glob(pattern))


def samples(language):
    """The blocks of code in the guide."""
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / "docs/cuda.md").read_text(), re.S | re.M
    )
