"""`ndbridge build` of CUDA C++, and the kernels in the guide."""

import os
import re
import shutil
import struct
import sys
import zipfile

import pytest

from cuda_sim import CUDA, environment, nvidia_file, samples
from projects import full_only
from support import ROOT, isolated, run

pytestmark = full_only


@pytest.fixture(scope="module")
def package():
    """The guide's package, inside this module. The simulator needs PTX in place of the cubin."""
    shutil.rmtree(folder := ROOT / "build/testdata/kernels", ignore_errors=True)
    folder.mkdir(parents=True)
    for index, source in enumerate(samples("go")):
        (folder / f"part{index}.go").write_text(source)
    (folder / "cube.cu").write_text(*samples("cuda"))
    swap = 'assert Path("double.cubin").read_bytes().startswith(b"\\x7fELF")\n'
    swap += 'Path("double.cubin").write_text(kernel.asm["ptx"])\n'
    (folder / "double.py").write_text(samples("python")[1] + swap)
    env = {**os.environ, "TRITON_CACHE_DIR": str(folder / "cache")}
    printed = run(sys.executable, "double.py", cwd=folder, env=env).stdout
    assert printed == "threads 128 shared bytes 0\n"
    return folder


def build(package, output, **variables):
    nvidia = nvidia_file("*/include/cublas_v2.h").parents[1]
    flags = {"CGO_CFLAGS": f"-O2 -I{nvidia}/include", "CGO_LDFLAGS": f"-L{nvidia}/lib"}
    command = ["go", "run", "./cmd/ndbridge", "build", "-o", output, package]
    return run(*command, cwd=ROOT, env=os.environ | flags | variables, check=False)


def architectures(fatbin):
    """Each entry's kind, which is 1 for PTX and 2 for machine code, and its architecture."""
    at = 16
    while at < len(fatbin):
        kind, header, size, architecture = struct.unpack_from("<HxxIQ12xI", fatbin, at)
        yield kind, architecture
        at += header + size


def call_the_guide(power):
    import driver
    import kernels
    import torch

    x = torch.arange(300.0) % 7
    assert kernels.cube(x).tolist() == (x**3).tolist()
    assert kernels.cube(x.cuda()).tolist() == (x**power).tolist()
    assert kernels.double(x.cuda()).tolist() == (2 * x).tolist()
    with pytest.raises(RuntimeError, match="cuBLAS failed"):
        kernels.scale(x.cuda(), 2)
    assert not driver.violations()


def check_wheel(folder, power):
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder)
    env = environment(folder)
    path = env.pop("PYTHONPATH").split(os.pathsep)
    errors = isolated(call_the_guide, power, path=path, **env).stderr
    assert errors == "cudasim: cublasSscal_v2_64 is not simulated\n"


def test_the_kernels_in_the_guide(package, tmp_path):
    assert (done := build(package, tmp_path)).returncode == 0, done.stderr
    found = set(architectures((package / "cube.fatbin").read_bytes()))
    assert found >= {(2, 75), (2, 80), (2, 90), (2, 100), (2, 120), (1, 120)}
    needed = re.findall(
        r"NEEDED.*\[(libcu.*)\]", run("readelf", "-d", tmp_path / "libkernels.so").stdout
    )
    assert needed == ["libcublas.so.13"]
    check_wheel(tmp_path, 3)


def test_an_edit_of_an_included_file_is_built(package, tmp_path):
    source = samples("cuda")[0].replace("x[i] * x[i] * x[i]", "POWER(x[i])")
    (package / "cube.cu").write_text('#include "power.cuh"\n' + source)
    for power, body in (1, "x"), (2, "x * x"):
        (package / "power.cuh").write_text(f"#define POWER(x) {body}\n")
        assert build(package, tmp_path, NVCC_APPEND_FLAGS="-arch=sm_90").returncode == 0
        check_wheel(tmp_path, power)


def test_a_failure_names_its_cause(package, tmp_path):
    (package / "cube.cu").write_text("__global__ void cube() { missing(); }\n")
    assert re.search(r'cube.cu\(1\).*"missing"', build(package, tmp_path).stderr)
    assert "no/nvcc" in build(package, tmp_path, CUDACXX=str(CUDA / "no/nvcc")).stderr
