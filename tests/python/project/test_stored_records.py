"""Pickles of the statistics and of DeviceInfo load under the names that 87967ce wrote."""

import pickle

import pytest

import ndbridge
import ndbridge.cuda


@pytest.mark.parametrize(
    ("module", "name", "field"),
    [
        ("_stats", "Stats", "live_bytes"),
        ("_memory", "PoolStats", "hits"),
        ("_scope", "ScopeStats", "closed"),
    ],
)
def test_statistics_load(module, name, field):
    record = pickle.loads(f"cndbridge.{module}\n{name}\n(tR(dV{field}\nI7\nsb.".encode())
    assert type(record) is getattr(ndbridge, name) and vars(record) == {field: 7}


def test_device_info_loads():
    stored = b"\x80\x02cndbridge._go_cuda\nDeviceInfo\n(VGPU\nI9\nI0\nI132\nI80\nI70\nI13\nt\x81."
    info = pickle.loads(stored)
    assert type(info) is ndbridge.cuda.DeviceInfo and info == ("GPU", 9, 0, 132, 80, 70, 13)
