"""The public API against its snapshots, so that a change to it shows in review."""

import runpy

import pytest

from support import ROOT

SNAPSHOTS = runpy.run_path(str(ROOT / "tests/api/record.py"))["SNAPSHOTS"]


@pytest.mark.parametrize("file", SNAPSHOTS)
def test_the_api_is_as_in_its_snapshot(file):
    recorded = (ROOT / "tests/api" / file).read_text()
    assert SNAPSHOTS[file]() == recorded, "if the change is meant, run `make api`"
