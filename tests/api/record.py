"""Describes the public API. Run it to rewrite the snapshots beside it."""

import inspect
import re
import subprocess
import tempfile
from pathlib import Path
from types import ModuleType

import ndbridge._calls

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
# Separately built libraries and wheels share the private ones.
HEADERS = [
    *sorted(ROOT.glob("include/*.h")),
    *(ROOT / f"include/private/{name}.h" for name in ("block", "call", "memory")),
]
PUBLIC_MEMBER = (
    r"[^_]|__(dlpack|cuda|array|jax|enter|exit|getitem|len_|iter|next|int_|float|complex|bool)"
)


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def go():
    with tempfile.TemporaryDirectory() as folder:
        output("go", "build", "-o", folder, "./tests/api/goapi", cwd=ROOT)
        modules = [m for m in output(ROOT / "ci/go-modules").split() if "examples/" not in m]
        return "".join(output(f"{folder}/goapi", cwd=ROOT / module) for module in modules)


def c():
    """The library's symbols with their prototypes, and every constant, size and offset."""
    symbols = output("nm", "-Dj", "--defined-only", ROOT / "build/lib/libndbridge.so").split()
    lines, probes = [f"symbol {name}" for name in symbols], []
    for header in HEADERS:
        text = " ".join(
            re.sub(r"/\*.*?\*/|//.*?$|^#.*?$", "", header.read_text(), flags=re.S | re.M).split()
        )
        prototypes = re.findall(r"(?:^|(?<=[;{}] ))([\w *]*\b(ndb_\w+)\([^*][^;{]*\))(?=;)", text)
        lines += [prototype for prototype, name in prototypes if name in symbols]
        for body in re.findall(r"enum[\w ]*\{(.*?)\}", text):
            probes += re.findall(r"\bNDB_\w+(?= *[=,]| *$)", body)
        for name, body in re.findall(r"struct (ndb_\w+) \{(.*?)\}", text):
            fields = re.findall(
                r"(\w+)(?:\[\w*\])?(?=[;,])", re.sub(r"\(\*(\w+)\)\(.*?\)", r"\1", body)
            )
            probes += [f"sizeof(struct {name})", *(f"offsetof(struct {name}, {f})" for f in fields)]
    program = "".join(f'#include "{header}"\n' for header in HEADERS) + "#include <stdio.h>\n"
    program += (
        "int main(void) {" + "".join(f'printf("{p} %ld\\n", (long){p});' for p in probes) + "}"
    )
    with tempfile.TemporaryDirectory() as folder:
        output("cc", f"-I{ROOT}/include", "-x", "c", "-", "-o", f"{folder}/probe", input=program)
        return "".join(f"{line}\n" for line in dict.fromkeys(lines)) + output(f"{folder}/probe")


def parameters(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def describe(name, value):
    if isinstance(value, ModuleType):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif getattr(value, "__module__", None) in ("typing", "types"):  # A type alias.
        yield name
    elif isinstance(value, type):
        yield f"class {name}"
        for member in sorted({*vars(value), *inspect.get_annotations(value)}):
            if re.match(PUBLIC_MEMBER, member):
                yield from describe(f"{name}.{member}", getattr(value, member, None))
    else:
        yield name + (
            parameters(value)
            if callable(value) and "__" not in name.replace("__dlpack__", "")
            else ""
        )


def python():
    """The package, and the module that the wheels of `ndbridge build` import."""
    modules = (ndbridge, ndbridge._calls)
    return "".join(f"{line}\n" for m in modules for line in describe(m.__name__, m))


def command():
    usage = output("go", "run", "./cmd/ndbridge", "-h", cwd=ROOT, stderr=subprocess.STDOUT)
    return "".join(f"ndbridge build {flag}\n" for flag in re.findall(r"^  (-\w+)", usage, re.M))


SNAPSHOTS = {"go.txt": go, "c.txt": c, "python.txt": python, "command.txt": command}

if __name__ == "__main__":
    for file, take in SNAPSHOTS.items():
        (HERE / file).write_text(take())
