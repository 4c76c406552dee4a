"""Names of dtypes and devices, which the extension asks for once and remembers.

They repeat Go's, so that reading a name starts no Go runtime; a test compares the
two. A code is the C struct read as a little-endian integer.
"""

import operator

_INTEGER_BITS = (1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 64)
_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")

# (type code, bits) by name.
_SCALARS = {
    **{f"int{bits}": (0, bits) for bits in _INTEGER_BITS},
    **{f"uint{bits}": (1, bits) for bits in _INTEGER_BITS},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    **{f"handle{bits}": (3, bits) for bits in range(8, 256, 8)},
    "bfloat16": (4, 16),
    **{f"complex{bits}": (5, bits) for bits in (32, 64, 128)},
    "bool": (6, 8),
    **{f"float8_{kind}": (code, 8) for code, kind in enumerate(_FLOAT8, start=7)},
    "float6_e2m3fn": (15, 6),
    "float6_e3m2fn": (16, 6),
    "float4_e2m1fn": (17, 4),
    "bcomplex32": (18, 32),
}
_SCALAR_NAMES = {fields: name for name, fields in _SCALARS.items()}
_PYTHON_TYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_C_NAMES = {"longlong": "int64", "ulonglong": "uint64"}
_ARROW_NAMES = {"halffloat": "float16", "float": "float32", "double": "float64"}

_DEVICES = {
    "cpu": 1,
    "cuda": 2,
    "cuda_host": 3,
    "opencl": 4,
    "vulkan": 7,
    "metal": 8,
    "vpi": 9,
    "rocm": 10,
    "rocm_host": 11,
    "ext_dev": 12,
    "cuda_managed": 13,
    "oneapi": 14,
    "webgpu": 15,
    "hexagon": 16,
    "maia": 17,
    "trn": 18,
    "tpu": 19,
    "tpu_host": 20,
    "ascend": 21,
}
_DEVICE_NAMES = {number: name for name, number in _DEVICES.items()}


def _spell(dtype: object) -> str:
    """Return our name for a framework's dtype; for anything else, some other string."""
    if isinstance(dtype, type):
        return _PYTHON_TYPES.get(dtype) or _C_NAMES.get(dtype.__name__, dtype.__name__)
    name = str(dtype).removeprefix("torch.").replace("_x2", "x2")
    # Libraries disagree on what "float" is, so the bare string is not a dtype.
    return name if isinstance(dtype, str) else _ARROW_NAMES.get(name, name)


def dtype_code(dtype: object) -> int:
    """Encode a name, a dtype or scalar type of any framework, or a Python number type."""
    if isinstance(dtype, int):
        raise TypeError(f"unknown dtype {dtype}: if it is a length, pass the shape as one tuple")
    name = _spell(dtype)
    scalar, _, suffix = name.rpartition("x")
    if scalar in _SCALARS and suffix.isdecimal():
        lanes = int(suffix)
    else:
        scalar, lanes = name, 1
    if scalar not in _SCALARS or not 0 < lanes < 1 << 16:
        raise TypeError(f"unknown dtype {dtype!r}: want a name such as 'float32' or 'uint8'")
    code, bits = _SCALARS[scalar]
    return code | bits << 8 | lanes << 16


def dtype_name(code: int) -> str:
    """Decode a dtype. One from a later version of DLPack is spelled out by its fields."""
    kind, bits, lanes = code & 0xFF, code >> 8 & 0xFF, code >> 16
    name = _SCALAR_NAMES.get((kind, bits))
    if name is None:
        return f"dtype(code={kind}, bits={bits}, lanes={lanes})"
    return name if lanes == 1 else f"{name}x{lanes}"


def device_code(device: object) -> int:
    """Encode a name such as 'cuda:1', a torch or JAX device, or DLPack's (type, id) pair."""
    if isinstance(device, tuple) and len(device) == 2:
        kind, ordinal = map(operator.index, device)
    else:
        name, colon, suffix = str(device).partition(":")
        kind = _DEVICES.get(name, 0)
        ordinal = int(suffix) if suffix.isdecimal() else -1 if colon else 0
    if _spell(device) in _SCALARS:
        raise TypeError(f"want a device, got the dtype {device!r}: convert with astype()")
    if not (0 < kind < 1 << 16 and 0 <= ordinal < 1 << 31):
        error = ValueError if isinstance(device, str | tuple) else TypeError
        raise error(f"unknown device {device!r}: want a name such as 'cpu' or 'cuda:0'")
    return kind | ordinal << 32


def device_name(code: int) -> str:
    """Decode a device."""
    kind, ordinal = code & 0xFFFFFFFF, (code >> 32 ^ 1 << 31) - (1 << 31)
    name = _DEVICE_NAMES.get(kind, f"device{kind}")
    return name if (name, ordinal) == ("cpu", 0) else f"{name}:{ordinal}"
