"""The settings that torch and JAX keep for each thread, and that change what a call returns."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any


def _current() -> Iterator[Callable[[], AbstractContextManager[object]]]:
    if torch := sys.modules.get("torch"):
        yield functools.partial(torch.inference_mode, torch.is_inference_mode_enabled())
        yield functools.partial(torch.set_grad_enabled, torch.is_grad_enabled())
        if torch.is_autocast_enabled("cpu"):
            yield functools.partial(torch.autocast, "cpu", torch.get_autocast_dtype("cpu"))
    if jax := sys.modules.get("jax"):
        home = jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")
        yield functools.partial(home.enable_x64, jax.config.jax_enable_x64)


def carried(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the function, made to run with this thread's settings on any other."""
    modes = list(_current())

    def call(*args: Any, **kwargs: Any) -> Any:
        with contextlib.ExitStack() as entered:
            for mode in modes:
                entered.enter_context(mode())
            return function(*args, **kwargs)

    return call
