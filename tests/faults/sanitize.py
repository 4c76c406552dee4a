"""Runs the C, C++, Go and Python tests under AddressSanitizer, with leak checks.

Usage: sanitize.py FOLDER [PYTEST ARGUMENTS]. What it builds goes to FOLDER.
"""

import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FLAGS = ["-g", "-O1", "-fno-omit-frame-pointer", "-fsanitize=address", f"-I{ROOT}/include"]

# Only Python is to have the sanitizer preloaded, not the compilers that tests start.
SITE_CUSTOMIZE = '''\
import atexit, ctypes, os, sys

def show_go_heaps():
    """Tells the leak check of the heaps of Go libraries that are not instrumented.

    On x86-64, Go maps them between the sanitizer's shadow and its heap, where they may still grow.
    Now and then the kernel places one above, on a multiple of 4 MiB.
    """
    register = getattr(ctypes.CDLL(None), "__lsan_register_root_region")
    low, high = 0x1000_7FFF_8000, 0x6000 << 32
    register(ctypes.c_size_t(low), ctypes.c_size_t(high - low))
    with open("/proc/self/maps") as maps:
        rows = [line.split() for line in maps]
    for span, access, _, _, inode, *_ in rows:
        start, end = (int(address, 16) for address in span.split("-"))
        if access == "rw-p" and inode == "0" and start % (4 << 20) == 0 and start > 0x6400 << 32:
            register(ctypes.c_size_t(start), ctypes.c_size_t(end - start))

if os.environ.pop("LD_PRELOAD", None):
    del os.environ["ASAN_OPTIONS"], os.environ["PYTHONMALLOC"]
    sys.executable = {launcher!r}
    atexit.register(show_go_heaps)
'''

# The Python tests that cannot run here, by the start of their names under tests/python.
LEFT_OUT = [
    # They build or install copies of their own, without the sanitizer.
    *("backend/", "c/", "command/", "project/", "cuda/test_cuda_mutants.py"),
    "cuda/test_cuda.py::test_the_bundle",
    # It preloads a library of its own.
    "cuda/test_simulator.py::test_simulate_runs_a_command",
    # The sanitizer's own locks do not survive a fork among busy threads.
    "call/test_calls_hazards.py::test_a_fork",
    "runtime/test_process.py::test_forked_children_get_a_fresh_runtime",
    # They replace malloc, or measure or limit memory.
    "runtime/test_faults_starve.py",
    "runtime/test_faults.py::test_the_sanitizer",
    "runtime/test_faults.py::test_soak",
    "runtime/test_process.py::test_a_million_round_trips",
    "memory/test_memory.py::test_a_loader_loop",
]

# A frame in the extension or a Go library, in the stack_trace_format below.
OUR_FRAME = re.compile(r"/(_core\.abi3|lib(ndbridge|probe|vision|ops|text))\.so|/proc/self/fd/")
ALLOCATOR_FRAME = re.compile(r"/(libasan|libc)\.so")


def run(*command, **options):
    print("+", shlex.join(map(str, command)), flush=True)
    subprocess.run(command, check=True, cwd=ROOT, **options)


def build_package(folder, library):
    """Makes the package with an instrumented extension, and returns a Python that uses it."""
    package, launcher = folder / "ndbridge", folder / "python"
    ignored = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "python/ndbridge", package, ignore=ignored)
    shutil.copy(library, package / "libndbridge.so")
    sources = [*ROOT.glob("python/src/**/*.c"), *ROOT.glob("internal/cudadriver/*.c")]
    sources += ROOT.glob("internal/segments/*.c")
    sources += [ROOT / f"internal/block/{name}.c" for name in ("block", "error", "layout")]
    flags = ["-shared", "-fPIC", "-fvisibility=hidden", f"-I{sysconfig.get_path('include')}"]
    flags.append(f"-I{ROOT}/python/src")
    run("cc", *FLAGS, *flags, *sources, "-o", package / "_core.abi3.so")

    # The sanitizer hooks C++ exceptions only if their library is there at the start.
    preload = [
        subprocess.check_output(["cc", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    options = [
        f"log_path={folder}/reports/pid",
        "exitcode=0",  # Python and the frameworks leak. An error aborts.
        "abort_on_error=1",
        "stack_trace_format='  %m+%o'",
        "symbolize=0",
        "allocator_may_return_null=1",
        "detect_odr_violation=0",  # A forked child loads a second copy of the library.
        "handle_segv=0",  # Some tests crash on purpose.
        "intercept_tls_get_addr=0",  # It misreads the thread-local storage of newer glibcs.
    ]
    settings = [f"LD_PRELOAD={':'.join(preload)}", f"ASAN_OPTIONS={':'.join(options)}"]
    # Objects then count as Python's, which abandons those of daemon threads at exit.
    command = shlex.join(["env", *settings, "PYTHONMALLOC=malloc_debug", sys.executable])
    launcher.write_text(
        f'#!/bin/sh\nexport PYTHONPATH={shlex.quote(str(folder))}:"$PYTHONPATH"\n'
        f'exec {command} "$@"\n'
    )
    launcher.chmod(0o755)
    (folder / "sitecustomize.py").write_text(SITE_CUSTOMIZE.format(launcher=str(launcher)))
    (folder / "reports").mkdir()
    return launcher


def is_our_leak(paragraph):
    """Whether it reports a block that our own code allocated and nothing points to."""
    if not paragraph.startswith("Direct leak"):
        return False
    callers = (line for line in paragraph.splitlines()[1:] if not ALLOCATOR_FRAME.search(line))
    return bool(OUR_FRAME.search(next(callers, "")))


def findings(folder):
    """Returns every error that the Python of build_package has met, and our leaks."""
    found = []
    for report in sorted((folder / "reports").iterdir()):
        text = report.read_text()
        if "ERROR: AddressSanitizer" in text or "fatal error" in text:
            found.append(f"{report}:\n{text}")
        found += [f"{report}:\n{part}" for part in text.split("\n\n") if is_our_leak(part)]
    return found


def main(folder, *pytest_arguments):
    folder = Path(folder).resolve()
    for stale in "ndbridge", "reports":
        shutil.rmtree(folder / stale, ignore_errors=True)
    library = folder / "libndbridge.so"
    run("cbridge/libndbridge/build.sh", library, "-asan", "-trimpath=false")

    link = ["-pthread", f"-L{folder}", "-lndbridge", f"-Wl,-rpath,{folder}"]
    for source in "tests/c/api.c", "tests/c/raii.cpp", "examples/c/main.c", "examples/cpp/main.cpp":
        compiler = ["cc"] if source.endswith(".c") else ["c++", "-std=c++17"]
        run(*compiler, *FLAGS, source, "-o", folder / "program", *link)
        run(folder / "program")
    # -asan moves to the heap whatever passes through an unsafe.Pointer.
    go_test = "go", "test", "-asan", "-short", "-skip=WithoutTheGoHeap"
    run(*go_test, "./tests/faults/core", "./ndarray", "./ndarray/memory")

    python = build_package(folder, library)
    paths = shlex.join([str(folder), str(ROOT / "tests/python")])
    selection = [f"--deselect=tests/python/{name}" for name in LEFT_OUT]
    pytest = python, "-m", "pytest", "-o", f"pythonpath={paths}", *selection, *pytest_arguments
    try:
        run(*pytest)
    finally:
        found = findings(folder)
        print(*found, f"{len(found)} sanitizer findings", sep="\n\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
