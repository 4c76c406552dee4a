"""Running commands and Python that could crash or hang, and measuring this process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ndbridge

ROOT = Path(__file__).resolve().parents[2]


def run(*command, check=True, timeout=600, **options):
    """Runs a command and captures its output. With check, a failure shows that output."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert not check or done.returncode == 0, (
        f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    )
    return done


def python(*arguments, path=(), env=None, executable=sys.executable, **options):
    """Runs an interpreter that can import the folders in path, ndbridge and these helpers.

    env adds to the environment. The other options are those of run.
    """
    folders = [*path, Path(ndbridge.__file__).parents[1], Path(__file__).parent]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders)), **(env or {})}
    return run(executable, *arguments, env=env, **options)


def isolated(source, *arguments, check=True, timeout=120, path=(), **environment):
    """Runs indented source in a new interpreter that has imported ndbridge."""
    code = "import ndbridge\n" + textwrap.dedent(source)
    return python("-c", code, *arguments, check=check, timeout=timeout, path=path, env=environment)


def _statm_bytes(field):
    return int(Path("/proc/self/statm").read_text().split()[field]) * os.sysconf("SC_PAGE_SIZE")


def mapped_bytes():
    return _statm_bytes(0)


def resident_bytes():
    return _statm_bytes(1)
