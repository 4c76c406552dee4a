"""Removing any one wait, record or barrier must fail a test on the simulated driver.

The sites are found by pattern, so a new one is covered without being listed. All are made
switchable in one copy of the tree, which is built once; MUTANT says which to remove.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cuda_sim import CUDA, build_examples, environment
from support import ROOT, run

TREE = ROOT / "build/cuda-mutants"
DRIVER_CALL = r"ndb_cu(StreamWaitEvent|EventRecord|\w+Synchronize|da_synchronize_device|da_enter)"
FENCE_CALL = r"ndb_fence_(wait|record|follow|catch_up|reach|synchronize)\w*"

# A call, and what stands in for its result.
GO_CALLS = {
    r"[\w.]*fence\.(Wait|record|Synchronize|follow|orderImport|catchUp)": ("error", "nil"),
    r"f\.(Record|orderExport)|follower\.Follow|exchange\.(Import|Export)": ("error", "nil"),
    r"\w+\.(settle|lendAddress)|(api|event)\.Synchronize|synchronizeDevice": ("error", "nil"),
    r"m\.barrier\.wait|awaitStream|b\.waitFor": ("error", "nil"),
    r"b\.allocateAndFree": ("(bool, error)", "true, nil"),
    r"[\w.]*\.(reach|IsDone)": ("(bool, error)", "true, nil"),
    r"f\.(isBusy|isExported)": ("bool", "false"),
    rf"C\.({DRIVER_CALL}|{FENCE_CALL})": ("C.ndb_cuda_result", "C.ndb_cuda_result{}"),
}
C_CALLS = {
    rf"{DRIVER_CALL}|{FENCE_CALL}|(wait|record|catch_up|join)_locked": "NDB_CUDA_OK",
    r"wait_for_managed_access": "NDB_CUDA_OK",
    r"ndb_order_(import|export)": "NDB_OK",
    r"order_(for_\w+|export|hand_back)|wait_on_host": "0",
    r"order_(import\w*|capsule)": None,  # Its first argument.
}
# The parts of the suite that test waits, and start no other interpreter.
SUITE_FILES = ["table", "streams", "devices", "libraries", "release", "pinned", "calls"]
SOURCES = [
    "ndarray/*.go",
    "ndarray/cuda/*.go",
    "internal/cudadriver/fence.c",
    "cbridge/*.c",
    "python/src/**/*.c",
]
# Go's own copy of the environment is the one from before the fork in fork_suite.py.
GO_SWITCH = """
// #include <stdlib.h>
import "C"

var mutant = C.GoString(C.getenv(C.CString("MUTANT")))

func isMutant(name string) bool { return mutant == name }
"""


def end_of_call(text, start):
    depth = 0
    for at in range(start, len(text)):
        depth += {"(": 1, ")": -1}.get(text[at], 0)
        if text[at] == ")" and depth == 0:
            return at + 1
    raise AssertionError("unbalanced parentheses")


def switchable(call, name, result, in_go):
    if in_go:
        kind, value = result
        return f'func() {kind} {{ if isMutant("{name}") {{ return {value} }}; return {call} }}()'
    result = result or re.search(r"\(([^,)]+)", call)[1]
    return f'(__builtin_strcmp(getenv("MUTANT"), "{name}") ? {call} : {result})'


def mutate(path):
    """Return the file's text with each site made switchable, and the sites' names."""
    text, names, in_go = path.read_text(), [], path.suffix == ".go"
    sites = [
        (match, result)
        for pattern, result in (GO_CALLS if in_go else C_CALLS).items()
        for match in re.finditer(rf"(?<![\w.])({pattern})(?=\()", text)
    ]
    for match, result in sorted(sites, key=lambda site: -site[0].start()):
        start = match.start()
        before = text[text.rfind("\n", 0, start) + 1 : start]
        if not before.startswith(("\t", " ")) and "{" not in before:
            continue  # A definition or a comment.
        line = text.count("\n", 0, start) + 1
        names.append(f"{path.relative_to(ROOT)}:{line}:{match[0]}")
        end = end_of_call(text, start)
        text = text[:start] + switchable(text[start:end], names[-1], result, in_go) + text[end:]
    return text, names[::-1]


MUTATED = {
    path: mutate(path)
    for pattern in SOURCES
    for path in sorted(ROOT.glob(pattern))
    if not path.name.endswith("_test.go") and path.name != "xla.c"  # That would need JAX's plugin.
}
MUTANTS = [name for _, names in MUTATED.values() for name in names]


def build_tree():
    shutil.rmtree(TREE, ignore_errors=True)
    skip = shutil.ignore_patterns("*.so", "__pycache__")
    for folder in "cbridge", "dlpack", "include", "internal", "ndarray", "python", "tests/cuda/sim":
        shutil.copytree(ROOT / folder, TREE / folder, ignore=skip)
    for file in "go.mod", "go.sum", "setup.py", "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / file, TREE)
    for path, (text, _) in MUTATED.items():
        (TREE / path.relative_to(ROOT)).write_text(text)
    for package in TREE / "ndarray", TREE / "ndarray/cuda":
        (package / "mutant.go").write_text(f"package {package.name}\n{GO_SWITCH}")
    run(sys.executable, "setup.py", "--quiet", "build_ext", "--inplace", cwd=TREE)
    run("go", "test", "-c", "-trimpath", "-vet=off", "-o", "go.test", "./ndarray/cuda", cwd=TREE)
    link = ["-Lpython/ndbridge", "-lndbridge", "-ldl"]
    run("cc", "-Iinclude", CUDA / "api.c", "-o", "c.test", *link, cwd=TREE)


def mutant_environment(mutant):
    variables = {"MUTANT": mutant, "NDBRIDGE_HAS_EXAMPLE": "1"}
    package = TREE / "python/ndbridge"
    return environment(package.parent, TREE / "examples", libraries=[package], **variables)


def check_by(*command):
    def check(mutant):
        done = run(*command, env=mutant_environment(mutant), cwd=TREE, check=False, timeout=120)
        print(done.stdout, done.stderr)
        return done.returncode == 0

    return check


@pytest.fixture(scope="module")
def checks():
    """Functions that say whether some tests pass with a mutant, the quickest first."""
    build_tree()
    build_examples(TREE / "examples")
    go = [TREE / "go.test", "-test.failfast", "-rapid.nofailfile", "-rapid.seed=1"]
    slow = "Fault|Random|Goroutines|Without|Bounded"
    files = [CUDA / f"suite/test_{name}.py" for name in SUITE_FILES]
    command = [
        sys.executable,
        Path(__file__).with_name("fork_suite.py"),
        "-qx",
        "--tb=line",
        *files,
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=mutant_environment("none"), cwd=TREE, **pipes) as suite:

        def check_by_suite(mutant):
            print(mutant, file=suite.stdin, flush=True)
            return int(suite.stdout.readline()) == 0

        yield {
            "c": check_by(TREE / "c.test"),
            "go": check_by(*go, f"-test.skip={slow}"),
            "python": check_by_suite,
            "slow go": check_by(*go, f"-test.run={slow}"),
        }


def test_the_tree_passes_with_nothing_removed(checks):
    assert len(MUTANTS) > 60
    for name, passes in checks.items():
        assert passes("none"), name


@pytest.mark.parametrize("mutant", MUTANTS)
def test_a_removed_wait_fails_a_test(checks, mutant):
    chosen = [checks["python"]] if mutant.startswith("python") else checks.values()
    assert not all(passes(mutant) for passes in chosen)
