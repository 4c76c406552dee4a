""".npz files in both directions against NumPy, and the void dtypes that JAX saves."""

import importlib.util
import io
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from file_samples import NUMPY_TYPES, SHAPES, assert_same, is_mapped, sample, values

import ndbridge

pytestmark = pytest.mark.usefixtures("no_leaks")

SAMPLES = {
    f"{order}{code} {shape} {layout}": sample(shape, order + code).copy(layout)
    for code in NUMPY_TYPES.split()
    for shape in SHAPES
    for order, layout in ["<C", "<F", ">C", ">F"]
} | {name: np.arange(3) for name in ["", "naïve 😀", "a/b.c", "x/data.pkl", "__metadata__"]}


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_loads_what_numpy_writes(tmp_path, monkeypatch, write, zip64):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with (path := tmp_path / "data").open("wb") as file:
        write(file, **SAMPLES)
    mapped, copied = ndbridge.load(path, mmap=True), ndbridge.load(path)
    assert list(mapped) == list(copied) == sorted(SAMPLES)
    for name, want in SAMPLES.items():
        assert_same(mapped[name].numpy(), want)
        assert_same(copied[name].numpy(), want)
        assert copied[name].data_ptr() % 64 == 0
        if want.size:
            assert is_mapped(mapped[name], path) == (write is np.savez and want.dtype.isnative)


@pytest.mark.parametrize(
    ("name", "format", "method"),
    [
        ("x.npz", None, zipfile.ZIP_STORED),
        ("X.NPZ", None, zipfile.ZIP_STORED),
        ("x", "npz", zipfile.ZIP_STORED),
        ("x.npz", "npz-compressed", zipfile.ZIP_DEFLATED),
    ],
)
def test_numpy_loads_what_is_saved(tmp_path, name, format, method):
    path, metadata = tmp_path / name, {"epoch": "3", "PK\5\6": "naïve"}
    want = SAMPLES | {"strided": np.arange(12).reshape(3, 4)[::-1, ::2]}
    ndbridge.save(path, want, metadata=metadata, format=format)
    with np.load(path) as got:
        assert sorted(got) == sorted(want)
        assert {member.compress_type for member in got.zip.infolist()} == {method}
        for key, array in want.items():
            assert_same(got[key], array)
    again = ndbridge.load(path)
    assert again.metadata == metadata
    assert all(again[key].data_ptr() % 64 == 0 for key in want if want[key].size)


def test_empty_archives(tmp_path):
    np.savez(path := tmp_path / "x.npz")
    assert ndbridge.load(path) == {}
    ndbridge.save(path, {})
    assert ndbridge.load(io.BytesIO(path.read_bytes())) == {}
    with np.load(path) as got:
        assert got.files == []


def test_other_formats_under_the_name_npz_still_load(tmp_path):
    ndbridge.save(path := tmp_path / "x.npz", {"a": np.arange(2)}, format="safetensors")
    assert path.read_bytes()[8:9] == b"{"
    assert values(ndbridge.load(path)) == {"a": [0, 1]}
    ndbridge.save(path, np.arange(2))
    assert np.load(path).tolist() == [0, 1]


def test_single_strings_become_metadata(tmp_path):
    strings = {"u": "naïve 😀", "big": np.array("ab", ">U5"), "s": b"csr", "none": ""}
    np.savez(path := tmp_path / "x.npz", a=1, **strings)
    got = ndbridge.load(path)
    assert values(got) == {"a": 1}
    assert got.metadata == {"u": "naïve 😀", "big": "ab", "s": "csr", "none": ""}


@pytest.mark.parametrize("package", ["scipy", "matplotlib"])
def test_the_files_in_installed_packages(package):
    paths = list(Path(importlib.util.find_spec(package).origin).parent.rglob("*.npz"))
    assert paths
    for path in paths:
        with np.load(path, allow_pickle=True) as file:
            want = dict(file)
        strings = {k: a.astype(str).item() for k, a in want.items() if a.dtype.kind in "SU"}
        arrays = {k: a for k, a in want.items() if a.dtype.kind not in "SUO"}
        if any(a.dtype.kind not in "biufc" or a.dtype.char in "gG" for a in arrays.values()):
            with pytest.raises(ValueError, match=r'member ".*\.npy".*dtype'):
                ndbridge.load(path)
            continue
        got = ndbridge.load(path)
        assert got.metadata.items() >= strings.items()
        assert {name.partition(".")[0] for name in [*got, *got.metadata]} == set(want)
        for name, array in arrays.items():
            assert_same(got[name].numpy(), array)


@pytest.mark.parametrize(
    ("name", "data", "method", "cause"),
    [
        ("b.npy", npy(np.zeros(1, "i4,f4")), zipfile.ZIP_STORED, "structured dtype.*only="),
        ("b.npy", npy(np.array([{}]))[:-1], zipfile.ZIP_STORED, "truncated"),
        ("b.npy", npy(np.array(["x", "y"]))[:-4], zipfile.ZIP_DEFLATED, "truncated"),
        ("b.npy", npy(np.arange(3))[:-1], zipfile.ZIP_STORED, "truncated"),
        ("b.npy", npy(1) + bytes(1 << 20), zipfile.ZIP_DEFLATED, "1048576 trailing bytes"),
        ("b.npy", npy(1), zipfile.ZIP_BZIP2, "compression method is 12"),
        ("notes.txt", b"hello, world", zipfile.ZIP_STORED, "not a .npy file"),
        ("a", npy(1), zipfile.ZIP_STORED, "twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_member_that_cannot_be_loaded_is_named(tmp_path, name, data, method, cause):
    with zipfile.ZipFile(path := tmp_path / "x.npz", "w") as archive:
        archive.writestr("a.npy", npy(1))
        archive.writestr(name, data, method)
    with pytest.raises(ValueError, match=f'"{name}".*{cause}'):
        ndbridge.load(path)


def test_the_best_real_compression_is_within_the_limits(tmp_path):
    np.savez_compressed(path := tmp_path / "x.npz", a=np.zeros(32 << 20, np.uint8))
    assert not ndbridge.load(path)["a"].numpy().any()


@pytest.mark.parametrize(
    ("data", "options", "error", "cause"),
    [
        ({"w": ndbridge.zeros(1, "bfloat16")}, {}, TypeError, '"w".*no bfloat16: use safetensors'),
        ({"a\0b": np.ones(1)}, {}, ValueError, "cannot have the name"),
        ({}, {"metadata": {"a": "x" * 65536}}, ValueError, "limit of 65535"),
        ({}, {"format": "zip"}, ValueError, "npz-compressed"),
        (np.ones(1), {"format": "npz"}, ValueError, "without a name"),
    ],
)
def test_a_refused_save_writes_nothing(tmp_path, data, options, error, cause):
    with pytest.raises(error, match=cause):
        ndbridge.save(tmp_path / "x.npz", data, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_void_data_loads_once_its_dtype_is_named(tmp_path, name):
    import jax.numpy as jnp

    want = jnp.array([[1, -2.5], [0.125, 8]], dtype=name)
    jnp.save(single := tmp_path / "x.npy", want)
    jnp.savez(several := tmp_path / "x.npz", w=want, step=np.int16(7))
    for path in (single, several):
        with pytest.raises(ValueError, match=r'bfloat16 as "<V2".*dtype="bfloat16"'):
            ndbridge.load(path)
        with pytest.raises(ValueError, match="float32 has 32"):
            ndbridge.load(path, dtype="float32")
    both = ndbridge.load(several, dtype=getattr(ml_dtypes, name))
    assert both["step"].dtype == "int16"
    copied = ndbridge.load(io.BytesIO(single.read_bytes()), dtype=want.dtype)
    for got in (ndbridge.load(single, dtype=name), both["w"], copied):
        assert got.dtype == name
        assert got.astype("float32").numpy().tolist() == [[1, -2.5], [0.125, 8]]


def test_naming_a_dtype_converts_nothing(tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones(2, np.float16))
    assert ndbridge.load(path, dtype="float16").dtype == "float16"
    with pytest.raises(ValueError, match="converts nothing"):
        ndbridge.load(path, dtype="bfloat16")
