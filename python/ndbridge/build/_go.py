"""Runs the go command, and through it the ndbridge command that a project's go.mod names."""

import dataclasses
import hashlib
import json
import os
import subprocess
from pathlib import Path
from typing import Any

COMMAND = "github.com/ndbridge/ndbridge/cmd/ndbridge"


class BuildError(Exception):
    """A fault in the project or its tools. The message is complete."""


def go(*arguments: str | Path, folder: str | Path, **environment: str) -> str:
    """Returns what the go command prints."""
    try:
        done = subprocess.run(
            ["go", *arguments],
            cwd=folder,
            env={**os.environ, "CGO_ENABLED": "1", "PWD": str(folder), **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
        )
    except OSError as error:
        raise BuildError(f"building needs Go 1.26 or later on PATH, in {folder}: {error}") from None
    if done.returncode != 0:
        raise BuildError(done.stderr.removesuffix("exit status 1\n").strip())
    return done.stdout


def _digest(path: str) -> str:
    """The same as Digest in cmd/ndbridge/internal/record."""
    try:
        if os.path.isdir(path):
            names = sorted(os.listdir(os.fsencode(path)))
            kept = [name for name in names if not name.startswith(b".") and name != b"__pycache__"]
            return hashlib.sha256(b"".join(name + b"/" for name in kept)).hexdigest()
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


@dataclasses.dataclass(frozen=True)
class Build:
    """The results of `ndbridge modules`, which cmd/ndbridge/modules.go describes."""

    output: Path

    def run(self, module: Path, *arguments: str, **environment: str) -> None:
        """Brings the output folder up to date. `module` is the folder with go.mod."""
        go("run", COMMAND, "modules", "-o", self.output, *arguments, folder=module, **environment)
        if not (self.output / "needs.json").exists():
            raise BuildError(f"{module}/go.mod has an older ndbridge than Python has: update it")

    def _read(self, name: str) -> dict[str, Any]:
        return dict(json.loads((self.output / name).read_bytes()))

    def is_up_to_date(self) -> bool:
        """Whether no file has changed since the last run. It needs no Go."""
        return all(
            _digest(path) == old for path, old in self._read("record.json")["Digests"].items()
        )

    def variables(self) -> dict[str, str]:
        """Returns this process's values of the variables that can change the result."""
        return {name: os.environ.get(name, "") for name in self._read("record.json")["Variables"]}

    def needs(self) -> dict[str, str]:
        """Returns what a wheel of the last run must declare: its Tag, Python and Ndbridge."""
        return self._read("needs.json")

    def inputs(self) -> list[Path]:
        """Returns the files that the last run read."""
        record = self._read("record.json")
        paths = sorted(record["Digests"].keys() - record["Outputs"])
        return [Path(path) for path in paths if os.path.isfile(path)]

    def files(self) -> dict[str, str]:
        """Returns the digest of each file that the last run put in site/, by its path there."""
        record = self._read("record.json")
        site = os.path.join(self.output, "site", "")
        paths = [path for path in record["Outputs"] if path.startswith(site)]
        return {path.removeprefix(site): record["Digests"][path] for path in paths}
