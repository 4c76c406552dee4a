"""A worker process: it runs one function for the Go program that started it.

Messages are lines of JSON on descriptor 3. The worker first sends the function's parameters.
Then each message from Go names a method of Worker, and its arguments. "tray" and "map" come
with the descriptor of some shared memory, and "call" and "fill" get a reply. The first
message and any reply may also tell what the worker has loaded from disk.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib
import inspect
import json
import mmap
import os
import re
import resource
import socket
import stat
import sys
import time
import traceback
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

SOCKET, LIFELINE = 3, 4
SUPPORTED = re.compile(r"bool|u?int(8|16|32|64)|b?float(16|32|64)|complex(64|128)|float8_\w+")

np: Any = None  # Imported by main, so that its absence can be reported.


@functools.cache
def numpy_dtype(name: str) -> Any:
    if not hasattr(np, name) and name != "bool":
        try:
            return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
        except (ImportError, AttributeError):
            raise TypeError(
                f"NumPy has no {name}: install ml_dtypes, or use torch.Tensor"
            ) from None
    return np.dtype(name)


@functools.cache
def dtype_name(dtype: Any) -> str:
    name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    if not SUPPORTED.fullmatch(name):
        raise TypeError(f"want numbers or bools, got elements of {dtype}")
    return name


def make_numpy(data: Any, dtype: str, shape: list[int]) -> Any:
    return np.ndarray(shape, numpy_dtype(dtype), data)


def make_torch(data: Any, dtype: str, shape: list[int]) -> Any:
    torch = importlib.import_module("torch")
    if 0 in shape:
        return torch.empty(shape, dtype=getattr(torch, dtype))
    return torch.frombuffer(data, dtype=getattr(torch, dtype)).view(shape)


def make_jax(data: Any, dtype: str, shape: list[int]) -> Any:
    jax, array = importlib.import_module("jax"), make_numpy(data, dtype, shape)
    narrow = jax.dtypes.canonicalize_dtype(array.dtype)
    if narrow != array.dtype:
        with np.errstate(over="ignore"):
            wide, array = array, array.astype(narrow)
        lost = np.isinf(array) & ~np.isinf(wide) if array.dtype.kind in "fc" else array != wide
        if lost.any():
            raise TypeError(f"{wide[lost][0]} does not fit JAX's {narrow}: set jax_enable_x64")
    return jax.device_put(array)


Maker = Callable[[Any, str, list[int]], Any]
Outputs = tuple[tuple[str, str, tuple[int, ...], int], ...]  # Name, dtype, shape and offset.


def maker_for(annotation: Any, namespace: dict[str, Any], default: Maker) -> Maker:
    """Choose the kind of tensor that an annotation, such as `torch.Tensor | None`, asks for."""
    if isinstance(annotation, str):
        with contextlib.suppress(Exception):  # It may use names that only a type checker has.
            annotation = eval(annotation, namespace)
    text = str(annotation)
    if re.search(r"\btorch\.\w*Tensor\b", text):
        return make_torch
    if re.search(r"\b(jax|jaxlib|jnp)\.", text):
        return make_jax
    return make_numpy if "numpy." in text else default


def host_elements(value: Any) -> tuple[str, Any]:
    """Return the dtype's name, and a NumPy array with the value's bits."""
    if type(value) is np.ndarray and value.dtype.isnative:
        return dtype_name(value.dtype), value
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        tensor = value.detach().resolve_conj().resolve_neg().cpu()
        name = dtype_name(tensor.dtype)
        if not hasattr(np, name) and name != "bool":
            tensor = tensor.view(torch.int16 if name == "bfloat16" else torch.uint8)
        return name, tensor.numpy()
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask")
    if hasattr(value, "__array__") or isinstance(value, (int, float, complex)):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        array = np.from_dlpack(value)
    else:
        raise TypeError(f"want a tensor, a tuple or a dict, got {type(value).__name__}")
    name = dtype_name(array.dtype)
    return name, array if array.dtype.isnative else array.astype(name)


def leaves(value: Any, name: str | None = None) -> Iterator[tuple[str, Any]]:
    """Name each tensor in a result by its path, such as "state.0"."""
    prefix = "" if name is None else name + "."
    if isinstance(value, Mapping):
        items: Any = value.items()
    elif isinstance(value, (tuple, list)):
        items = ((f"output{i}" if name is None else i, item) for i, item in enumerate(value))
    else:
        if value is not None:
            yield "output0" if name is None else name, value
        return
    for key, item in items:
        yield from leaves(item, f"{prefix}{key}")


class Loaded:
    """What the worker has loaded from disk, by which Go sees that all workers are one version.

    That is every module, and the data that the import read: files in the working directory or
    beside the module, and large ones anywhere. Small files elsewhere, such as credentials, may
    change. Its methods return paths, each by a name that all workers share.
    """

    def __init__(self) -> None:
        self.modules, self.module_count = set(sys.modules), len(sys.modules)
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.importing, self.began = True, time.time_ns()
        sys.addaudithook(self.audit)
        # safetensors opens its files in native code. Its class has no __init__ of its own.
        with contextlib.suppress(ImportError, TypeError):
            reader = importlib.import_module("safetensors").safe_open
            reader.__init__ = lambda _, filename, *__, **___: self.audit("open", (filename, "r", 0))

    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.importing and event == "open" and not isinstance(arguments[0], int):
            path, _, flags = arguments
            files = self.written if flags & (os.O_WRONLY | os.O_RDWR) else self.read
            files.add(os.path.abspath(os.fsdecode(path)))

    def data(self, module: str) -> dict[str, str]:
        """End the import, and return what it has read."""
        self.importing = False
        folders = {"the file": os.getcwd(), "the module's file": os.path.dirname(file_of(module))}
        data = {}
        for path in self.read - self.written:
            names = [f"{kind} {at}" for kind, f in folders.items() if (at := inside(f, path))]
            if not path.endswith((".py", ".pyc")) and (names or size_of(path) >= 1 << 20):
                data[names[0] if names else f"the file {path}"] = path
        return data

    def dates(self, paths: dict[str, str]) -> dict[str, int]:
        """Tell when each file was last written or moved, unless this worker may have done that."""
        found = {}
        for name, path in paths.items():
            with contextlib.suppress(OSError):
                if (date := os.stat(path).st_ctime_ns) < self.began:
                    found[name] = date
        return found

    def new_modules(self) -> dict[str, str]:
        if len(sys.modules) == self.module_count:
            return {}
        names = set(sys.modules) - self.modules
        self.modules |= names
        self.module_count = len(sys.modules)
        return {f"the module {name}": file_of(name) for name in names}


def inside(folder: str, path: str) -> str:
    """Return a path from a folder, or "" if it lies outside it or in another installed package."""
    if folder in ("", "/") or folder.endswith("-packages") or not path.startswith(folder + "/"):
        return ""
    relative = path[len(folder) + 1 :]
    return "" if "-packages/" in relative else relative


def file_of(module: str) -> str:
    try:  # Any other way to ask would wake a lazy module.
        file = object.__getattribute__(sys.modules[module], "__dict__")["__file__"]
    except (AttributeError, KeyError, TypeError):
        return ""
    return file if isinstance(file, str) else ""


def size_of(path: str) -> int:
    """Return 0 for anything but an ordinary file."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode) and not path.startswith("/sys/"):
            return status.st_size
    return 0


def checksums(paths: dict[str, str]) -> dict[str, str]:
    found = {}
    for name, path in paths.items():
        if size := size_of(path):
            with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
                checksum = 0
                while block := file.read(min(size, 1 << 20)):
                    checksum = zlib.crc32(block, checksum)
                found[name] = f"{size}:{checksum}"
    return found


class BadInputError(Exception):
    """Holds the name of an input that cannot become the wanted kind of tensor, and why not."""


class Function:
    """The user's function, and what its signature says."""

    def __init__(self, path: str) -> None:
        module, _, name = path.partition(":")
        target: Any = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        if not callable(target):
            raise TypeError(f"want a function, but {path} is a {type(target).__name__}")
        self.call = target
        self.other_maker: Maker = make_numpy
        torch = sys.modules.get("torch")
        owner = getattr(target, "__self__", target)  # It may be a method, such as generate.
        if torch and isinstance(owner, torch.nn.Module):
            owner.eval()
            self.call = torch.no_grad()(target.__call__)
            if owner is target:
                target, self.other_maker = target.forward, make_torch
        self.makers: dict[str, Maker] = {}
        self.description: dict[str, Any] = {"parameters": [], "anyName": False}
        try:
            parameters = inspect.signature(target).parameters.values()
        except ValueError:  # A function in C may have no signature.
            self.description["anyName"] = True
            return
        namespace = getattr(inspect.unwrap(target), "__globals__", vars(sys.modules[module]))
        for parameter in parameters:
            self.add(parameter, maker_for(parameter.annotation, namespace, self.other_maker))

    def add(self, p: inspect.Parameter, maker: Maker) -> None:
        optional = p.default is not p.empty
        if p.kind is p.VAR_KEYWORD:
            self.description["anyName"], self.other_maker = True, maker
        elif p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY):
            self.makers[p.name] = maker
            self.description["parameters"].append({"name": p.name, "optional": optional})
        elif p.kind is p.POSITIONAL_ONLY and not optional:
            raise TypeError(f"inputs are passed by keyword, but {p.name} is positional-only")


class Worker:
    """Carries out Go's messages."""

    def __init__(self, function: Function, loaded: Loaded) -> None:
        self.function, self.loaded = function, loaded
        self.descriptors: collections.deque[int] = collections.deque()
        self.segments: dict[int, Any] = {}
        self.released: collections.deque[int] = collections.deque()  # Any thread adds to it.
        self.waiting: list[Any] = []  # Outputs that need a segment.

    def map(self, number: int, private: bool) -> None:
        """A private mapping is of the caller's own array, which must not see our writes."""
        descriptor = self.descriptors.popleft()
        access = mmap.ACCESS_COPY if private else mmap.ACCESS_WRITE
        self.segments[number] = memoryview(mmap.mmap(descriptor, 0, access=access))
        os.close(descriptor)

    def tray(self, number: int, small_size: int) -> None:
        self.map(number, False)
        self.tray_number, self.small_size = number, small_size

    def unmap(self, numbers: list[int]) -> None:
        """Each mapping lasts until no tensor refers to it."""
        for number in numbers:
            self.segments.pop(number, None)

    def call(self, inputs: list[Any]) -> Outputs:
        self.waiting = []
        function, arguments = self.function, {}
        # Every segment is borrowed first, so that all are given back if one input fails.
        for name, _, _, number, offset, size in inputs:
            arguments[name] = self.borrow(number, offset, size)
        for name, dtype, shape, _, _, _ in inputs:
            make = function.makers.get(name, function.other_maker)
            try:
                arguments[name] = make(arguments[name], dtype, shape)
            except TypeError as error:
                raise BadInputError(name, str(error)) from None
        return self.describe(function.call(**arguments))

    def borrow(self, number: int, offset: int, size: int) -> Any:
        data = self.segments[number][offset : offset + size]
        if number == self.tray_number:
            return bytearray(data)
        owner = np.frombuffer(data, np.uint8)
        weakref.finalize(owner, self.released.append, number)
        return owner

    def describe(self, result: Any) -> Outputs:
        tray, used, outputs = self.segments[self.tray_number], 0, {}
        for name, value in leaves(result):
            if name in outputs:
                raise ValueError(f"two outputs are named {name!r}")
            try:
                dtype, array = host_elements(value)
            except TypeError as error:
                raise TypeError(f"output {name!r}: {error}") from None
            offset, size = -1, array.nbytes
            if size <= self.small_size and used + size <= len(tray):
                offset, used = used, used + size
                tray[offset:used] = array.tobytes()
            else:
                self.waiting.append(array)
            outputs[name] = name, dtype, array.shape, offset
        return tuple(outputs.values())

    def fill(self, numbers: list[int]) -> Outputs:
        """Copy the waiting outputs into segments. With none, Go has no room for them."""
        arrays, self.waiting = self.waiting, []
        for number, array in zip(numbers, arrays, strict=bool(numbers)):
            np.ndarray(array.shape, array.dtype, self.segments[number])[...] = array
        return ()

    def answer(self, method: str, *arguments: Any) -> bytes | None:
        if method not in ("call", "fill"):
            getattr(self, method)(*arguments)
            return None
        outputs, refused, error = (), "", ""
        try:
            outputs = getattr(self, method)(*arguments)
        except BadInputError as bad:
            refused, error = bad.args
        except BaseException:
            error = traceback.format_exc()
        released = []
        while self.released:
            released.append(self.released.popleft())
        answer = reply(outputs, refused, error, *released)
        loaded = checksums(self.loaded.new_modules())
        return encode(**json.loads(answer), loaded=loaded) if loaded else answer

    def serve(self, channel: socket.socket) -> None:
        pending, room, flags = b"", socket.CMSG_SPACE(4), int(socket.MSG_CMSG_CLOEXEC)
        while True:
            data, extras, _, _ = channel.recvmsg(1 << 16, room, flags)
            if not data:
                return
            for _, _, descriptor in extras:
                self.descriptors.append(int.from_bytes(descriptor, sys.byteorder))
            *lines, pending = (pending + data).split(b"\n")
            for line in lines:
                if answer := self.answer(*decode(line)):
                    channel.sendall(answer)


def encode(**message: Any) -> bytes:
    return json.dumps(message).encode() + b"\n"


# Calls with the same shapes make the same messages, and JSON would be most of a small call.
decode = functools.lru_cache(json.loads)


@functools.lru_cache
def reply(outputs: Outputs, refused: str, error: str, *released: int) -> bytes:
    keys = "name", "dtype", "shape", "offset"
    described = [dict(zip(keys, output, strict=True)) for output in outputs]
    return encode(outputs=described, refused=refused, error=error, released=released)


def main() -> None:
    global np
    channel = socket.socket(fileno=SOCKET)
    for descriptor in (SOCKET, LIFELINE):
        os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=channel.close)  # A child must not answer for us.
    # Python keeps a descriptor for each mapping, and the function may keep many inputs.
    with contextlib.suppress(ValueError, OSError):
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        try:
            np = importlib.import_module("numpy")
        except ModuleNotFoundError:
            raise ImportError(
                f"a worker needs NumPy: {sys.executable} -m pip install numpy"
            ) from None
        path, loaded = sys.argv.pop(), Loaded()
        function = Function(path)
        data = loaded.data(path.partition(":")[0])
        files = data | loaded.new_modules()
        version = {"loaded": checksums(files), "dates": loaded.dates(files), "data": list(data)}
    except BaseException:
        channel.sendall(encode(error=traceback.format_exc()))
        return
    channel.sendall(encode(**function.description, **version))
    with contextlib.suppress(ConnectionError):
        Worker(function, loaded).serve(channel)


if __name__ == "__main__":
    main()
