"""Small views, arrays and casts beside NumPy's, with shapes that vary and results that are kept.

Each round makes a list of results from 100 inputs, and then frees it. The inputs are drawn from
a seed that is printed; pass it as the argument to repeat a run.
"""

import random
import sys

import numpy as np
from _timing import best_times, duration, judged, print_table

import ndbridge

COUNT = 100

# The label, an expression for either library, and the most that our share of the time should be.
CASES = [
    ("`a[i:j]`", "a[i:j]", 2),
    ("`a[i, :, ::2]`", "a[i, :, ::2]", 2),
    ("`a.transpose(2, 0, 1)`", "a.transpose(2, 0, 1)", 2),
    ("`a.reshape(shape)`", "a.reshape(flat)", 2),
    ("Small `empty`", "empty(shape, float32)", 2),
    ("Small `zeros`", "zeros(shape, float32)", 2),
    ("`astype` of about 4,096 elements, to float64", "wide.astype(float64)", 1),
    ("`astype` of about 4,096 elements, to int32", "wide.astype(int32)", 1),
    ("`a.numpy()`, beside `np.from_dlpack`", "to_numpy(a)", 1.5),
]


def draw(library, seed):
    """Return the inputs for a library. The same seed gives each the same."""
    rng, inputs = random.Random(seed), []
    for _ in range(COUNT):
        shape = tuple(rng.randint(2, 6) for _ in range(3))
        i = rng.randrange(shape[0])
        j = rng.randint(i + 1, shape[0])
        wide = library.zeros((rng.randint(56, 72), rng.randint(56, 72)), "float32")
        inputs.append((library.zeros(shape, "float32"), i, j, shape, (-1, shape[2]), wide))
    return inputs


def main():
    seed = int(sys.argv[1]) if len(sys.argv) > 1 else random.randrange(1 << 32)
    # Until a program has freed one large array, glibc gives its heap back after each round if
    # nothing happens to lie at the top. Page faults then swamp either library, by chance.
    np.empty(16 << 20, "uint8")
    names = {name: np.dtype(name) for name in ("float32", "float64", "int32")}
    for library, to_numpy in (ndbridge, ndbridge.Array.numpy), (np, np.from_dlpack):
        names[library.__name__] = library.empty, library.zeros, to_numpy, draw(library, seed)
    rows = []
    for label, expression, target in CASES:
        loop = f"[{expression} for a, i, j, shape, flat, wide in inputs]"
        run = eval(f"lambda empty, zeros, to_numpy, inputs: {loop}", names)
        statements = {library: f"run(*{library})" for library in ("ndbridge", "numpy")}
        # Long rounds, so that each one pays for Go's garbage collection.
        times = best_times(statements, {**names, "run": run}, number=150, rounds=12)
        ours, theirs = (times[library] / COUNT for library in statements)
        rows.append([label, duration(ours), duration(theirs), *judged(ours / theirs, target)])
    columns = ["Operation", "ndbridge", "NumPy", "Share", "Target"]
    print_table(f"Everyday calls (seed {seed})", columns, rows)


if __name__ == "__main__":
    main()
