"""Stored pickles look for DeviceInfo here."""

from ._go.cuda import DeviceInfo

__all__ = ["DeviceInfo"]
