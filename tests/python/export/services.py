"""Go modules that use contrib/model."""

import os
import shutil
import sys
from pathlib import Path

import projects
from support import ROOT

EXAMPLE = ROOT / "examples/operators/service"
WITH_RUNTIME = os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}


def new_module(name):
    """Returns the folder of a new module that holds testdata/NAME."""
    folder = projects.empty_folder(f"a {name} module")
    shutil.copytree(Path(__file__).parent / "testdata" / name, folder, dirs_exist_ok=True)
    shutil.copy(EXAMPLE / "go.sum", folder)
    (folder / "go.mod").write_text((EXAMPLE / "go.mod").read_text().replace("../../..", str(ROOT)))
    return folder
