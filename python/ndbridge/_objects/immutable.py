"""Objects that another process makes again from the arguments of their constructor."""

from collections.abc import Awaitable, Callable
from typing import Any

from .._arguments import Parameters
from .._core import Array, from_dlpack
from . import Maker, Object, Origin, Recipe


class Immutable(Object):
    """An object whose Go type declares that no method changes it."""

    _go_origin: Origin = (
        "it did not come straight from its constructor. Give its Go type the methods "
        "MarshalBinary and UnmarshalBinary, or make one in the process that needs it"
    )

    def _go_forget_origin(self) -> None:
        """A recipe stays true, since it also lists the assignments to fields."""

    def _go_lend(self, field: Array) -> Array:
        """A write to an array in a field would not travel."""
        with field:
            return from_dlpack(field, writable=False)

    def _go_assign(self, name: str, setter: Maker, value: object) -> None:
        call, parameters = setter
        if not isinstance(self._go_origin, Recipe):
            call(self, value)
            return
        settled = parameters.settle({"value": value})
        frozen = parameters.freeze(settled)
        call(self, **settled)
        with self._go_lock():  # Another thread may be assigning another field.
            arguments, assignments = self._go_origin
            # The order matters, since one field may be a part of another.
            earlier = {field: old for field, old in assignments.items() if field != name}
            self._go_origin = Recipe(arguments, earlier | {name: frozen})


def _plan(parameters: Parameters, args: Any, kwargs: Any) -> tuple[Any, Any, Recipe | None]:
    """Returns the arguments to construct with, and their recipe unless they do not fit."""
    named = parameters.name(args, kwargs)
    if named is None:
        return args, kwargs, None
    settled = parameters.settle(named)
    return (), settled, Recipe(parameters.freeze(settled), {})


def _remember(made: Immutable | None, recipe: Recipe | None) -> Immutable | None:
    if made is not None and recipe is not None:
        made._go_origin = recipe
    return made


def remembering(
    constructor: Maker, twin: Callable[..., Awaitable[Any]]
) -> tuple[Callable[..., Any], Callable[..., Awaitable[Any]]]:
    """Returns a constructor and its awaitable twin, made to give each object its recipe."""

    def construct(*args: Any, **kwargs: Any) -> Any:
        args, kwargs, recipe = _plan(constructor.parameters, args, kwargs)
        return _remember(constructor.call(*args, **kwargs), recipe)

    async def construct_later(*args: Any, **kwargs: Any) -> Any:
        args, kwargs, recipe = _plan(constructor.parameters, args, kwargs)
        return _remember(await twin(*args, **kwargs), recipe)

    return construct, construct_later
