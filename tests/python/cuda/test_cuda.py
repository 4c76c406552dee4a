"""CUDA without a GPU: NVIDIA's header and assembler, and the bundle on the simulated driver."""

import os
import re
import sys

import pytest

from cuda_sim import CUDA, build_examples, environment, nvidia_file, samples
from projects import full_only
from support import ROOT, run

KERNELS = [
    "ndarray/cuda/halves.ptx",
    "ndarray/cuda/strided.ptx",
    "tests/cuda/sim/kernels.ptx",
]


def compile_declarations(include):
    nvidia = nvidia_file("*/include/cuda.h").parent
    flags = ["-fsyntax-only", "-Wall", "-Werror", f"-I{include}", f"-I{ROOT}/include"]
    return run("cc", *flags, "-isystem", nvidia, CUDA / "declarations.c", check=False)


def test_declarations_match_nvidias_header():
    result = compile_declarations(ROOT / "include")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("X(cuMemFree_v2,", "X(cuMemFree,"),
        ("size_t *unused", "unsigned *unused"),
        ("NOT_READY, 600", "NOT_READY, 601"),
        ("unsigned long long CUdeviceptr", "unsigned CUdeviceptr"),
    ],
)
def test_a_wrong_declaration_is_caught(tmp_path, right, wrong):
    (tmp_path / "private").mkdir()
    header = (ROOT / "include/private/cuda_driver.h").read_text()
    (tmp_path / "private/cuda_driver.h").write_text(header.replace(right, wrong))
    assert "static assertion failed" in compile_declarations(tmp_path).stderr


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90", "sm_120"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_ptx_assembles(tmp_path, kernel, architecture):
    ptxas, binary = nvidia_file("*/bin/ptxas"), tmp_path / "kernel.cubin"
    run(ptxas, "--warning-as-error", "-arch", architecture, ROOT / kernel, "-o", binary)
    assert binary.read_bytes().startswith(b"\x7fELF")


def skipped(output):
    return set(re.findall(r"^SKIPPED .*?(test_\w+)", output, re.MULTILINE))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_examples(tmp_path_factory.mktemp("built"))


def test_the_python_suite(built):
    env = environment(ROOT / "python", built, ROOT / "examples/cuda", NDBRIDGE_HAS_EXAMPLE="1")
    output = run(sys.executable, "-m", "pytest", "-q", "-rs", CUDA / "suite", env=env).stdout
    assert skipped(output) == {"test_jax", "test_compiled"}


def test_the_example_from_c(built):
    flags = [f"-I{built}", f"-L{built}", "-laffine", "-ldl", "-o", built / "calls"]
    run("cc", "-std=gnu11", "-Wall", "-Wextra", "-Werror", CUDA / "calls.c", *flags)
    run(built / "calls", env=environment(libraries=[built]))


def test_the_examples_library_needs_only_the_driver(built):
    assert "libcu" not in run("readelf", "-d", built / "libaffine.so").stdout


def test_the_c_suite(tmp_path):
    package, program = ROOT / "python/ndbridge", tmp_path / "api"
    flags = [f"-I{ROOT}/include", f"-L{package}", "-lndbridge", "-ldl"]
    run("cc", "-std=gnu11", "-Wall", "-Wextra", "-Werror", CUDA / "api.c", "-o", program, *flags)
    run(program, env=environment(libraries=[package]))


@full_only
def test_the_bundle_passes_with_the_real_jax(tmp_path):
    run("make", "gpu-bundle", f"GPU_BUNDLE={tmp_path}/bundle", cwd=ROOT)
    assert sum(file.stat().st_size for file in tmp_path.rglob("*")) < 50 << 20
    env = environment(with_jax=True, PYTHON=sys.executable)
    env["PYTHONPATH"] = os.pathsep.join(env["PYTHONPATH"].split(os.pathsep)[-2:])  # JAX's alone.
    output = run(tmp_path / "bundle/run", env=env, cwd=tmp_path).stdout
    assert re.search(r"^\d{3} passed", output, re.MULTILINE)
    assert set(re.findall(r"^SKIPPED .*: (.*)", output, re.MULTILINE)) == {"needs a real GPU"}
    assert re.search(r"^== JAX\n[^=]*=.*^\d\d passed", output, re.MULTILINE | re.DOTALL)
    assert "An operator's launch" in output
    assert "Pinned download" in output
    assert output.endswith("All passed.\n")


def python(program, **variables):
    env = environment(ROOT / "python", **variables)
    return run(sys.executable, "-c", program, env=env, timeout=120).stdout


@pytest.mark.parametrize(
    ("variable", "value", "reason"),
    [
        ("LD_LIBRARY_PATH", None, "libcuda.so.1"),
        ("CUDASIM_INIT_ERROR", "34", "stub"),
        ("CUDASIM_DEVICES", "0", "no device"),
    ],
)
def test_a_machine_without_cuda(tmp_path, variable, value, reason):
    (tmp_path / "libcuda.so.1").touch()  # A broken library hides any real one.
    program = """
import ndbridge
try:
    ndbridge.zeros(1, device="cuda")
except Exception as error:
    print(error)
ndbridge.cuda.trim()
print(ndbridge.cuda.device_count(), memoryview(ndbridge.full(1, 7, "int8"))[0])
"""
    output = python(program, **{variable: value or str(tmp_path)})
    assert re.fullmatch(f".*CUDA is not available: .*{reason}.*\n0 7\n", output)


def test_an_exchange_starts_no_go_and_import_loads_no_driver():
    program = """
import ndbridge
loaded = lambda name: name in open("/proc/self/maps").read()
print(loaded("libcuda"))
import cupy
ndbridge.from_dlpack(cupy.empty(1)).cupy()
print(loaded("libcuda"), loaded("libndbridge"))
"""
    assert python(program) == "False\nTrue False\n"


def test_the_first_program_in_the_guide():
    python(samples("python")[0] + "import driver; assert not driver.violations()")
