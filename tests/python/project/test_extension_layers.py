"""The extension's layers use only those below them."""

import re

import pytest

from support import ROOT

SOURCE = ROOT / "python/src"
LAYERS = ["runtime", "array", "exchange", "call", "."]  # From the lowest.


def code_in(layer):
    files = sorted((SOURCE / layer).glob("*.[ch]"))
    assert files
    return {file: re.sub(r"/\*.*?\*/", "", file.read_text(), flags=re.S) for file in files}


def test_every_folder_is_a_layer():
    assert {str(file.parent.relative_to(SOURCE)) for file in SOURCE.rglob("*.[ch]")} == {*LAYERS}


@pytest.mark.parametrize("layer", LAYERS)
def test_includes_are_headers_and_point_down(layer):
    allowed = {*LAYERS[: LAYERS.index(layer) + 1], "private"}
    for file, code in code_in(layer).items():
        for header in re.findall(r'#include "(.+)"', code):
            assert header.endswith(".h") and (header.rpartition("/")[0] or ".") in allowed, file


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_no_lower_layer_names_a_function_of_this_one(layer):
    definition = r"^(?!static|typedef)\w[\w *]*?\b(\w+)\([^;{]*\) \{"
    defined = set(re.findall(definition, "".join(code_in(layer).values()), flags=re.M))
    assert defined
    for lower in LAYERS[: LAYERS.index(layer)]:
        for file, code in code_in(lower).items():
            outside_strings = re.sub(r'"(\\.|[^"\\\n])*"', "", code)
            assert not defined & set(re.findall(r"\w+", outside_strings)), file
