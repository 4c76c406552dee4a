"""Running commands and Python that could crash or hang, and measuring this process."""

import contextlib
import fcntl
import functools
import importlib.util
import inspect
import os
import pickle
import signal
import subprocess
import sys
import textwrap
import threading
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FULL_PYTHON = ROOT / "build/venv-full/bin/python"  # It has ci/requirements-full.txt too.


def run(*command, check=True, timeout=600, **options):
    """Runs a command and captures its output. With check, a failure shows that output."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert not check or done.returncode == 0, (
        f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    )
    return done


@contextlib.contextmanager
def locked(name):
    """Keeps out other test processes that name the same thing, such as a folder under build/."""
    (folder := ROOT / "build/locks").mkdir(parents=True, exist_ok=True)
    with open(folder / name, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # A child forked meanwhile keeps the file open.


def python(*arguments, path=(), env=None, executable=sys.executable, **options):
    """Runs an interpreter that can import the folders in path, ndbridge and these helpers.

    env adds to the environment. The other options are those of run.
    """
    package = Path(importlib.util.find_spec("ndbridge").origin).parent  # Without importing it.
    folders = [*path, package.parent, Path(__file__).parent]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders)), **(env or {})}
    return run(executable, *arguments, env=env, **options)


def isolated(
    program, *arguments, check=True, timeout=120, path=(), executable=sys.executable, **environment
):
    """Calls a top-level function in a new interpreter, and returns what run does.

    That interpreter imports the function's module, so a slow import belongs inside the
    function that needs it. The arguments are pickled. The result stays alive until exit.

    A program of a line or two may be a string, which finds ndbridge imported.
    """
    options = {"check": check, "timeout": timeout, "executable": executable, "env": environment}
    if isinstance(program, str):
        code = "import ndbridge\n" + textwrap.dedent(program)
        return python("-c", code, *arguments, path=path, **options)
    module = Path(inspect.getfile(program))
    call = pickle.dumps((module.stem, program.__name__, arguments)).hex()
    return python(
        Path(__file__).with_name("child.py"), call, path=[module.parent, *path], **options
    )


def own_process(test=None, /, *, runner=isolated, **options):
    """Decorates a test whose body runs through isolated, and must print nothing to stderr.

    Parameters and fixtures such as tmp_path are passed on. The options are those of isolated.
    """
    if test is None:
        return functools.partial(own_process, runner=runner, **options)

    @functools.wraps(test)
    def in_parent(**fixtures):
        arguments = inspect.signature(test).bind(**fixtures).args
        errors = runner(test, *arguments, **options).stderr
        assert not errors, errors

    in_parent.in_child = test
    return in_parent


def in_fork(work):
    """Calls work in a forked child, and fails if it does."""
    if (pid := os.fork()) == 0:
        signal.alarm(60)
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def forever(work):
    """Repeats work on a daemon thread. Returns an event that is set after the first round."""
    started = threading.Event()

    def loop():
        while True:
            work()
            started.set()

    threading.Thread(target=loop, daemon=True).start()
    return started


def _statm_bytes(field):
    return int(Path("/proc/self/statm").read_text().split()[field]) * os.sysconf("SC_PAGE_SIZE")


def mapped_bytes():
    return _statm_bytes(0)


def resident_bytes():
    return _statm_bytes(1)
