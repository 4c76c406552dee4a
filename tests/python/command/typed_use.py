"""A user's program, which is checked by mypy and never run."""

import array
from collections.abc import Sequence
from typing import Any, assert_type

import kinds
import numpy as np
import numpy.typing as npt
import probe
import things

import ndbridge


class Tensor:
    """Stands for torch's, which mypy is slow to read."""

    def __dlpack__(self, *, stream: Any | None = -1) -> Any: ...


def model(ids: Tensor, mask: Tensor) -> None: ...


def tensors(x: npt.NDArray[np.float32], t: Tensor, a: ndbridge.Array) -> None:
    assert_type(probe.echo(x), npt.NDArray[np.float32])
    assert_type(probe.twice(t), tuple[Tensor, Tensor])
    assert_type(probe.echo(a), ndbridge.Array)
    assert_type(next(probe.repeat(t, 2)), Tensor)
    assert_type(kinds.tensors({"w": t}, False), dict[str, Tensor])
    assert_type(kinds.gather(t, x), Tensor)
    assert_type(kinds.pair(t).ids, Tensor)
    assert_type(kinds.pair(t)[1], Tensor)
    assert_type(probe.echo(x, framework="torch"), Any)
    assert_type(probe.echo(array.array("f")), Any)
    model(**kinds.pair(t))
    batch: kinds.Batch = kinds.collate(ids=t, mask=x)
    kinds.collate(batch)
    probe.echo("text")  # type: ignore[call-overload]
    probe.address([1.0])  # type: ignore[arg-type]
    probe.ones("many", framework="torch")  # type: ignore[arg-type]


def values(t: Tensor) -> None:
    with probe.new_tally() as counter:
        assert_type(sum(counter.add(1).upwards()) + probe.reports(1)[0].corners[0].x, int)
    assert_type(probe.list(), list[int])
    assert_type(kinds.MAX_LEN, int)
    assert_type(kinds.total(t), int | float)
    kinds.defaults(1, mode="sum")
    kinds.offset(t, out=t)
    kinds.offset(t, 2.0, t)
    kinds.offset(t, 2.0)  # type: ignore[call-overload]
    kinds.given(limit=None, ids=t, mask=None)
    kinds.configure("", kinds.Options(lower=True), max_len=3, window={"end": 1})
    kinds.configure("", lower="yes")  # type: ignore[arg-type]
    kinds.count(1, print)
    kinds.map([1.0], lambda value: value / 2)
    kinds.map([1.0], str)  # type: ignore[arg-type]


def use_objects(panel: things.Panel, diary: things.Diary) -> None:
    assert_type(len(diary), int)
    len(panel)  # type: ignore[arg-type]
    panel.tags = iter(["a"])
    assert_type(panel.tags, Sequence[str])
    assert_type(panel.weights, ndbridge.Array)
    panel.lower = "yes"  # type: ignore[assignment]
    panel.mood = 1  # type: ignore[misc]
