"""Objects that another process makes again from the arguments of their constructor."""

from collections.abc import Callable
from typing import Any

from . import Maker, Object, Origin, Recipe


class Immutable(Object):
    """An object whose Go type declares that no method changes it."""

    _go_origin: Origin = (
        "it did not come straight from its constructor. Give its Go type the methods "
        "MarshalBinary and UnmarshalBinary, or make one in the process that needs it"
    )

    def _go_forget_origin(self) -> None:
        """A recipe stays true, since it also lists the assignments to fields."""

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


def remembering(constructor: Maker) -> Callable[..., Any]:
    """Returns the constructor, made to give each object its recipe."""
    call, parameters = constructor

    def construct(*args: Any, **kwargs: Any) -> Any:
        named = parameters.name(args, kwargs)
        if named is None:
            return call(*args, **kwargs)  # It raises.
        settled = parameters.settle(named)
        recipe = Recipe(parameters.freeze(settled), {})
        made = call(**settled)
        if made is not None:
            made._go_origin = recipe
        return made

    return construct
