"""Fixtures for the tests of files."""

import pytest

import ndbridge


@pytest.fixture
def path(tmp_path):
    """A name that says nothing of the format."""
    return tmp_path / "data"


@pytest.fixture(params=["zip", "legacy"])
def reload(path, request):
    """Write a value with torch.save, in each of its formats, and load it."""
    import torch

    def reload(value, protocol=2, **options):
        is_zip = request.param == "zip"
        torch.save(value, path, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
        return ndbridge.load(path, **options)

    return reload
