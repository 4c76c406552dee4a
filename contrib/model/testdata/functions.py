"""What the tests' Python workers run."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

if Path(os.environ.get("BROKEN_IF_EXISTS", "/missing")).exists():
    raise RuntimeError("broken on purpose")

weights = np.arange(1, 7, dtype=np.float32).reshape(3, 2)
kept = []


def common(x, y, k):
    if (x.dtype, x.shape[1:], y.shape, k.shape) != (np.float32, (3,), x.shape[:1], ()):
        raise ValueError("want float32[n,3], float32[n] and a scalar")
    y += 1
    return {"sum": x @ weights + y[:, None], "same": x, "weights": weights, "twice": k + k}


def echo(**inputs):
    return inputs


def scribble(x):
    x += 1
    return x


def keep(x):
    kept.append(x)
    return kept[0]


def zeros(size, unused):
    return os.getpid(), np.zeros(size, np.uint8)


def forms(x, scale=2):
    return x * scale, None, {"inner": [1.5, x.astype(">f4")[::-1]]}


def act(action):
    """Misbehave as asked, and return the process ids of the worker and of any child."""
    ids = [os.getpid()]
    match action.tobytes().decode().split():
        case ["print"]:
            print("out")
            print("err", file=sys.stderr)
            assert sys.stdin.read() == ""
        case ["raise"]:
            raise KeyError("on purpose")
        case ["exit"]:
            sys.exit(4)
        case ["crash"]:
            os._exit(3)
        case ["fork", "and", "crash"]:
            if os.fork() == 0:
                time.sleep(600)
            os._exit(3)
        case ["child"]:
            ids.append(subprocess.Popen(["sleep", "600"]).pid)
        case ["hang", path]:
            Path(path).touch()
            ctypes.PyDLL(None).sleep(600)  # With the GIL held.
        case ["meet", mine, other]:
            Path(mine).touch()
            while not Path(other).exists():
                time.sleep(0.01)
        case ["sleep", seconds]:
            time.sleep(float(seconds))
        case ["text"]:
            return np.array(["a"])
        case ["masked"]:
            return np.ma.array([1], mask=[True])
        case ["object"]:
            return {"bad": object()}
    return np.array(ids)
