"""Which releases get private names, what an old one is told, and hooks that cannot fail."""

import importlib
import sys
import types
import warnings

import pytest
import torch

import ndbridge
from ndbridge._frameworks import releases
from ndbridge._frameworks._imports import after_import
from support import own_process


@pytest.mark.parametrize(
    ("version", "tested"),
    [
        ("2.6.0+cu124", True),
        ("2.16.0", True),
        ("2.9.1.post100", True),
        ("2.5.1", False),
        ("2.99.0", False),
        ("3.6.0", False),
        ("2.16.0.dev20261101+cpu", False),
        ("2.6.0a0+ecf3bae40a.nv25.01", False),
        ("unknown", False),
    ],
)
def test_only_listed_releases_are_tested(monkeypatch, version, tested):
    monkeypatch.setattr(releases, "PUBLIC_ONLY", False)
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(__version__=version))
    assert releases.is_tested("torch") == tested


@pytest.mark.parametrize(
    ("name", "old", "minimum"),
    [("torch", "2.5.1+cpu", "2.6"), ("jax", "0.6.1", "0.6.2"), ("numpy", "1.25.2", "1.26")],
)
def test_an_old_release_is_told_the_minimum(monkeypatch, name, old, minimum):
    monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(__version__=minimum))
    releases.require(name)
    sys.modules[name].__version__ = old
    with pytest.raises(ImportError, match=f"needs {name} {minimum} or later"):
        releases.require(name)


@pytest.mark.oldest
@own_process
def test_an_unknown_release_needs_no_private_name():
    torch.__version__ = "2.99.0"
    torch.Tensor._cdata = property(lambda _: print("a private name was used", file=sys.stderr))
    t = torch.ones(1024)
    a = ndbridge.from_dlpack(t)
    made = ndbridge.zeros(2)
    x = made.torch()
    for written in a, made:
        ndbridge.copy(written, torch.full(written.shape, 2.0))
    assert (t._version, x._version) == (1, 1)
    for change in lambda: t.resize_(1 << 20), t.share_memory_:
        with pytest.raises(RuntimeError, match=r"not resizable|ndbridge is using"):
            change()
    assert a.torch().data_ptr() == a.data_ptr() and a.numpy().sum() == 2048


@pytest.mark.parametrize("action", ["always", "error"])
def test_a_failing_hook_does_not_fail_the_import(tmp_path, monkeypatch, action):
    name, later = f"hooked_{action}", []
    (tmp_path / f"{name}.py").write_text("value = 1")
    monkeypatch.syspath_prepend(tmp_path)
    after_import(name, lambda module: module.missing)
    after_import(name, later.append)
    with warnings.catch_warnings(record=True, action=action) as caught:
        module = importlib.import_module(name)
    assert module.value == 1 and later == [module]
    assert action == "error" or "missing" in str(caught[0].message)
