"""Free-threaded Python has no GIL, so every function that it calls must take the turn."""

import re

from support import ROOT, run

TABLE = r"\bPy(?:MethodDef|GetSetDef|Type_Slot)(?: \w+(?:\[\])? = |\))\{(.*?)\};"
TAKES_TURN = r"(?:[^;]*= \(\w+ \*\)self;)?(?:\s*PyObject_GC_UnTrack\(\w+\);)?\s*TAKE_TURN\(\);"


def expanded_sources():
    """By name, each C file with its own macros expanded, and without its strings."""
    files = sorted((ROOT / "python/src").rglob("*.c"))
    text = "".join(f"NEXT_FILE\n{file.read_text()}" for file in files)
    text = run("cc", "-E", "-P", "-w", "-", input=re.sub(r"#(include|error).*", "", text)).stdout
    text = re.sub(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", "", text)
    return dict(zip(files, text.split("NEXT_FILE")[1:], strict=True))


def beginnings(code):
    """By name, how each function that is defined there begins."""
    return dict(re.findall(r"[\w*] *\b(\w+)\([^;{}()]*\)\s*\{(?=(.{1,200}))", code, re.S))


def test_every_function_in_a_table_takes_the_turn():
    sources = expanded_sources()
    anywhere, checked, lacking = beginnings("".join(sources.values())), 0, []
    for file, code in sources.items():
        functions = anywhere | beginnings(code)
        tables = re.sub(r"Py_tp_traverse, \w+", "", "".join(re.findall(TABLE, code, re.S)))
        for name in functions.keys() & re.findall(r"(?<!->)\b\w+", tables):
            checked += 1
            if not re.match(TAKES_TURN, functions[name]):
                lacking.append(f"{file.name}: {name}")
    assert not lacking and checked > 100
