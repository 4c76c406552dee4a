"""What JAX's calls of Go need of the process: imports, threads, signals, devices and the ABI."""

import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pytest
from operator_library import own_process

from support import ROOT, in_fork, run

# Each struct of xla.h, and the one in XLA's header that it starts like.
STRUCTS = {
    "xla_extension": "Extension_Base",
    "xla_version": "Api_Version",
    "xla_metadata": "Metadata",
    "xla_metadata_extension": "Metadata_Extension",
    "xla_error_description": "Error_Create_Args",
    "xla_stream_query": "Stream_Get_Args",
    "xla_device_query": "DeviceOrdinal_Get_Args",
    "xla_api": "Api",
    "xla_buffer": "Buffer",
    "xla_buffers": "Args",
    "xla_bytes": "ByteSpan",
    "xla_attributes": "Attrs",
    "xla_frame": "CallFrame",
}
CONSTANTS = {
    "XLA_MAJOR": "API_MAJOR",
    "XLA_METADATA_EXTENSION": "Extension_Metadata",
    "XLA_STAGE_EXECUTE": "ExecutionStage_EXECUTE",
    "XLA_STRING_ATTRIBUTE": "AttrType_STRING",
    "XLA_UNKNOWN": "Error_Code_UNKNOWN",
    "XLA_INVALID_ARGUMENT": "Error_Code_INVALID_ARGUMENT",
    "XLA_RESOURCE_EXHAUSTED": "Error_Code_RESOURCE_EXHAUSTED",
}


def test_our_declarations_are_those_of_jaxlib(tmp_path):
    ours = ROOT / "python/src/call/xla.h"
    header = ours.read_text()
    assert set(re.findall(r"\b(XLA_\w+) =", header)) == {*CONSTANTS, "XLA_MINOR"}
    jaxlib = Path(find_spec("jaxlib").origin).parent / "include/xla/ffi/api/c_api.h"
    renamed = {"xla_extension": "InternalExtension"} if "InternalExt" in jaxlib.read_text() else {}
    claims = [f"(int){name} == (int)XLA_FFI_{theirs}" for name, theirs in CONSTANTS.items()]
    claims.append("offsetof(xla_buffers, args) == offsetof(XLA_FFI_Rets, rets)")
    structs = dict(re.findall(r"typedef struct (\w+) \{(.*?)\}", header, re.S))
    assert structs.keys() == STRUCTS.keys()
    for name, body in structs.items():
        theirs = f"XLA_FFI_{(STRUCTS | renamed)[name]}"
        for field in re.findall(r"(\w+)(?:[,;]|\)\()", body):
            claims.append(f"offsetof({name}, {field}) == offsetof({theirs}, {field})")
            claims.append(f"sizeof((({name} *)0)->{field}) == sizeof((({theirs} *)0)->{field})")
    source = tmp_path / "claims.cpp"
    source.write_text("".join(f'static_assert({claim}, "{claim}");\n' for claim in claims))
    run("c++", "-fsyntax-only", "-fpermissive", "-include", jaxlib, "-include", ours, source)


@own_process(XLA_FLAGS="--xla_force_host_platform_device_count=2")
def test_a_module_that_came_before_jax_serves_threads_panics_forks_and_devices():
    import traced

    assert not {"jax", "torch", "numpy"} & sys.modules.keys()
    import jax
    import numpy as np
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    def work(number):  # Each thread also traces, and the first of them loads Go.
        step = jax.jit(lambda x: traced.affine(x, scale=number))
        x = np.arange(50_000, dtype=np.float32)
        results = [step(x) for _ in range(50)]
        return all(np.array_equal(result, x * number) for result in results)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(6)))

    x = np.float32([1, 2, 3, 4])
    with pytest.raises(RuntimeError, match=r"(?s)nil pointer.*traced\.go"):
        jax.jit(lambda x: traced.affine(x, mode="panic"))(x).block_until_ready()

    # JAX's threads do not survive a fork, but it runs so small a program on the caller's.
    double, on_device = jax.jit(traced.affine), jax.device_put(x)
    double(on_device).block_until_ready()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        in_fork(lambda: np.testing.assert_equal(np.asarray(double(on_device)), 2 * x))

    second = jax.devices()[1]
    assert traced.affine(jax.device_put(x, second)).devices() == {second}
    mesh, split = Mesh(jax.devices(), "rows"), PartitionSpec("rows")
    sharded = jax.device_put(x, NamedSharding(mesh, split))
    np.testing.assert_allclose(traced.shares(sharded), x / 10, rtol=1e-6)

    def loss(x, bias):
        specs = {"in_specs": (split, PartitionSpec()), "out_specs": split}
        return (jax.shard_map(traced.affine, mesh=mesh, **specs)(x, bias) * x).sum()

    x_grad, bias_grad = jax.jit(jax.grad(loss, (0, 1)))(x, np.float32([1, 1]))
    assert (x_grad.tolist(), bias_grad.tolist()) == ([5, 9, 13, 17], [4, 6])


@own_process(XLA_FLAGS="--xla_force_host_platform_device_count=2")
def test_results_are_sharded_as_the_arguments_are():
    import jax
    import numpy as np
    import ops
    from jax.sharding import AxisType, NamedSharding, PartitionSpec

    def functions(cube, log_sums):
        return [
            cube,
            log_sums,
            jax.grad(lambda x: log_sums(cube(x)).sum()),
            lambda x: jax.lax.scan(lambda x, _: (cube(x), None), x, length=2)[0],
            jax.grad(lambda x: jax.lax.scan(lambda x, _: (cube(x), None), x, length=2)[0].sum()),
            jax.vmap(log_sums),
        ]

    ours = functions(ops.cube, ops.log_sums)
    theirs = functions(lambda x: x**3, lambda x: jax.numpy.log(jax.numpy.exp(x).sum(-1)))
    mesh = jax.make_mesh((2,), ("rows",), axis_types=(AxisType.Explicit,))
    x = jax.device_put(
        np.linspace(0, 1, 6).reshape(2, 3), NamedSharding(mesh, PartitionSpec("rows"))
    )
    with (jax.set_mesh if hasattr(jax, "set_mesh") else jax.sharding.use_mesh)(mesh):
        for our, their in zip(ours, theirs, strict=True):
            want = jax.jit(their)(x)
            for got in our(x), jax.jit(our)(x):
                np.testing.assert_allclose(got, want)
                assert jax.typeof(got).sharding == jax.typeof(want).sharding
    np.testing.assert_allclose(ops.cube(x), x**3)
