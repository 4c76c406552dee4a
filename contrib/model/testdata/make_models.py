"""make_models.py KIND FOLDER writes the models of KIND_models.py, unless they are up to date."""

import fcntl
import hashlib
import importlib
import os
import sys
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent


def main(kind, folder):
    folder.mkdir(parents=True, exist_ok=True)
    recipe = (HERE / f"{kind}_models.py").read_text()
    if kind == "pt2":
        exporter = sorted(HERE.parents[2].glob("python/ndbridge/_export/*.py"))
        processor = Path("/proc/cpuinfo").read_text().partition("flags")[2].partition("\n")[0]
        recipe += "".join(file.read_text() for file in exporter) + version("torch") + processor
        recipe += os.environ.get("NDBRIDGE_FULL", "")
    digest, stamp = hashlib.sha256(recipe.encode()).hexdigest(), folder / f"{kind}.digest"
    with stamp.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if stamp.read_text() != digest:
            file.truncate(0)
            importlib.import_module(f"{kind}_models").write(folder)
            file.write(digest)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
