"""The simulated GPU itself: what it catches, what it refuses, and tests/cuda/simulate."""

import ctypes
import itertools
import os
import signal

import pytest

from cuda_sim import CUDA, environment, nvidia_file
from support import ROOT, isolated, run


def simulated(program, *arguments, check=True, **variables):
    env = environment(**variables)
    path = env.pop("PYTHONPATH").split(os.pathsep)
    return isolated(program, *arguments, check=check, path=path, **env)


def test_simulate_runs_a_command_from_any_folder(tmp_path):
    program = "import cupy, ndbridge; print(ndbridge.zeros(2, 'int8', 'cuda:1').cupy()); exit(3)"
    done = run(CUDA / "simulate", "python", "-c", program, cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (3, "[0 0]\n", "")
    assert "usage" in run(CUDA / "simulate", check=False).stderr


def test_the_driver_has_no_obsolete_names():
    environment()
    library = ROOT / "build/cudasim/current/libcuda.so.1"
    symbols = run("nm", "-D", "--defined-only", library).stdout.split()
    assert "cuMemAlloc_v2" in symbols
    assert not [name for name in symbols if name + "_v2" in symbols]


def misuse(report):
    from driver import SIZE, call, library, make, new_stream, write

    stream, at = new_stream(), make("cuMemAlloc_v2", SIZE)
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: library.cuCtxSynchronize())
    write(stream, at, 1)
    match report:
        case "freed":
            call("cuMemFree_v2", at)
        case "out of bounds":
            write(stream, at + 4, 1)
        case "in no order":
            write(new_stream(), at, 2)
        case "no current context":
            library.cuCtxSynchronize()
        case "in a host callback":
            call("cuLaunchHostFunc", stream, callback, None)
    call("cuCtxSynchronize")


@pytest.mark.parametrize(
    "report", ["freed", "out of bounds", "in no order", "no current context", "in a host callback"]
)
def test_misuse_is_reported_at_exit(report):
    assert report in simulated(misuse, report, check=False, CUDASIM_FREE_WAITS="0").stderr


def touch(function):
    import driver

    address = driver.make(function, 1, 1)
    driver.delay(driver.new_stream())
    ctypes.string_at(address, 1)


@pytest.mark.parametrize("function", ["cuMemAlloc_v2", "cuMemAllocManaged"])
def test_memory_that_the_host_may_not_touch_faults(function):
    done = simulated(touch, function, check=False, CUDASIM_CONCURRENT_MANAGED="0")
    assert done.returncode == -signal.SIGSEGV


def use_the_runtime():
    import cupy
    import numpy as np
    import torch

    runtime = cupy.cuda.runtime
    x, y = torch.arange(4).cuda(), torch.zeros(4, dtype=torch.int64, device="cuda")
    with pytest.raises(RuntimeError, match=r"the kernel reduce_kernel<.* is not simulated"):
        x.sum()
    with pytest.raises(RuntimeError, match="the PTX instruction"):
        cupy.from_dlpack(x).sum()
    with pytest.raises(RuntimeError, match="cudaDeviceGetLimit is not simulated"):
        runtime.deviceGetLimit(0)
    assert x.to("cuda:1").to("cuda:0").tolist() == [0, 1, 2, 3]

    pageable = torch.arange(4)
    early = pageable.cuda(non_blocking=True)
    pageable.zero_()
    assert early.tolist() == [0, 1, 2, 3], "pageable memory is read at once"
    late = x.to("cpu", non_blocking=True).fill_(-1)
    event = torch.cuda.current_stream().record_event()
    assert (late.tolist(), event.query()) == ([-1] * 4, False), "pinned memory is written late"
    while not event.query():
        pass
    assert late.tolist() == [0, 1, 2, 3]

    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            y.copy_(x)
        torch.cuda.current_stream().wait_stream(side)
    assert y.tolist() == [0] * 4
    graph.replay()
    assert np.array_equal(cupy.from_dlpack(y).get(), range(4))

    stream = cupy.cuda.Stream(non_blocking=True)
    stream.begin_capture()
    with pytest.raises(RuntimeError, match="StreamCaptureUnsupported"):
        runtime.deviceSynchronize()
    with pytest.raises(RuntimeError, match="StreamCaptureInvalidated"):
        stream.end_capture()


def test_the_runtime_under_torch_and_cupy():
    kernel, *_, function = simulated(use_the_runtime).stderr.splitlines()
    assert kernel.startswith("cudasim: the kernel reduce_kernel<")
    assert function == "cudasim: cudaDeviceGetLimit is not simulated"


def use_torchs_kernels():
    import driver
    import torch

    def check(function, x):
        got, want = function(x.cuda()).cpu(), function(x)
        torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)

    floats = [torch.float16, torch.bfloat16, torch.float32]
    bits = torch.randint(-(1 << 31), 1 << 31, (5000,), generator=torch.manual_seed(1)).int()
    bits[:2] = torch.tensor([0x3F808000, 0x3F818000])  # Halfway between two of bfloat16's.
    for source, target in itertools.permutations(floats, 2):
        check(lambda x, target=target: x.to(target), bits.view(source))
    for dtype in *floats, torch.float64, torch.int32, torch.int64, torch.uint8, torch.bool:
        check(lambda x: (x[1:-1].fill_(3), x)[1], torch.zeros(5, dtype=dtype))
    for dtype in torch.int32, torch.float32:
        check(lambda x: torch.add(x[1:] * -3, 5, alpha=2), torch.arange(5, dtype=dtype))
    with pytest.raises(RuntimeError, match=r"the kernel elementwise_kernel<.* is not simulated"):
        torch.empty(4, device="cuda")[::2].fill_(1)
    assert driver.violations() == ""

    x = torch.ones(4, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        assert (x * 2).tolist() != [2] * 4
    assert "in no order" in driver.violations()


def test_the_stand_ins_for_torchs_kernels_agree_with_its_cpu_and_are_ordered():
    simulated(use_torchs_kernels)


ARITHMETIC = """
extern "C" __global__ void signs(int *x) {
  int v = x[threadIdx.x];
  x[threadIdx.x] = v < -2 ? v / (int)blockDim.y * 3 : (v >> 1) - 7;
}
extern "C" __global__ void floats(float *x) {
  x[threadIdx.x] = fminf(-x[threadIdx.x] / 4, 0.5f) - threadIdx.x;
}
extern "C" __global__ void sine(float *x) { *x = __sinf(*x); }
extern "C" __global__ void lane(int *x) { asm("mov.u32 %0, %%laneid;" : "=r"(*x)); }
"""


def run_compiled(folder):
    import driver
    import numpy as np

    def launch(name, values, image="kernels.fatbin"):
        module = driver.make("cuModuleLoadData", (folder / image).read_bytes())
        at = driver.make("cuMemAllocManaged", values.nbytes, 1)
        ctypes.memmove(at, values.ctypes.data, values.nbytes)
        params = ctypes.pointer(ctypes.pointer(ctypes.c_void_p(at)))
        kernel = driver.make("cuModuleGetFunction", module, name.encode())
        driver.call("cuLaunchKernel", kernel, 1, 1, 1, len(values), 1, 1, 0, 0, params, None)
        driver.call("cuCtxSynchronize")
        return np.frombuffer(ctypes.string_at(at, values.nbytes), values.dtype).tolist()

    x = np.arange(-8, 8)
    assert launch("signs", x.astype("i4")) == np.where(x < -2, x * 3, (x >> 1) - 7).tolist()
    assert launch("floats", x.astype("f4")) == (np.minimum(-x / 4, 0.5) - range(16)).tolist()
    for arguments in ("sine", x), ("lane", x), ("signs", x, "kernels.cubin"):
        with pytest.raises(RuntimeError, match="801"):
            launch(*arguments)


def test_the_compilers_ptx_runs_or_is_refused_by_name(tmp_path):
    (tmp_path / "kernels.cu").write_text(ARITHMETIC)
    for kind in "-fatbin", "-cubin":
        run(nvidia_file("*/bin/nvcc"), kind, "-arch=sm_90", "kernels.cu", cwd=tmp_path)
    assert simulated(run_compiled, tmp_path).stderr.splitlines() == [
        "cudasim: the PTX instruction sin.approx.f32 is not simulated",
        "cudasim: the PTX operand %laneid is not simulated",
        "cudasim: a kernel in machine code is not simulated",
    ]
