"""The compiled models of the tests. Each takes many seconds, so each serves many tests."""

import os
import sys
from pathlib import Path

import torch
from torch.export import Dim

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "python"))
from ndbridge import export_model


class Common(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.arange(1.0, 7).view(3, 2))

    def forward(self, x, y, k):
        total = x @ self.weights + y.add_(1)[:, None]
        return {"sum": total, "same": x, "weights": self.weights, "twice": k + k}


class Corners(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("runs", torch.zeros(2, dtype=torch.int64))

    def forward(self, columns, flag, odd, more, cache):
        self.runs.add_(1)
        first = columns[0] * 2 if flag else None
        pair = odd[1:] + 1, more["half"][1] * 2
        return first, None, pair, self.runs[0], torch.cat([cache, columns], 1), first


class Guarded(torch.nn.Module):
    """Uses each input as an index or a divisor, in loops long enough to be parallel."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding.from_pretrained(torch.arange(640.0).view(10, 64))
        self.dropout = torch.nn.Dropout()

    def forward(self, token, row, column, slot, divisor):
        x = self.dropout(self.table(token))
        sums = self.table.weight.sum(-1)
        return {
            "rows": self.table.weight[row].sum(-1),
            "picked": x.gather(1, column[:, None])[:, 0],
            "counts": torch.zeros(7).index_add(0, slot, x[:, 1]),
            "quotient": row // divisor + row % divisor,
            "one": self.table.weight[row.max().item()],
            "padded": torch.nn.functional.pad(sums, (0, -10 % divisor.min().item())),
            "branch": torch.cond(x.sum() > 0, lambda: sums[slot], lambda: -sums[slot]),
            "product": (x @ self.table.weight.T).softmax(-1),
        }


class Unguarded(torch.nn.Module):
    def forward(self, x, index):
        return x[x > 0][index] * 2


def write(folder):
    n = Dim("n", max=1 << 20)
    inputs = {"x": torch.ones(5, 3), "y": torch.ones(5), "k": torch.tensor(1)}
    shapes = {"x": {0: n}, "y": {0: n}}
    export_model(Common(), folder / "common.pt2", inputs, dynamic_shapes=shapes)

    inputs = dict.fromkeys(
        ["token", "row", "column", "slot", "divisor"], torch.arange(20_000) % 6 + 1
    )
    shapes = {name: {0: n} for name in inputs}
    export_model(Guarded(), folder / "guarded.pt2", inputs, dynamic_shapes=shapes)

    n, half = Dim("n", max=50), torch.ones(4, dtype=torch.bfloat16)
    inputs = {"columns": torch.ones(6, 4).t(), "flag": True, "odd": torch.ones(9)}
    inputs |= {"more": {"half": half}, "cache": torch.ones(4, 5)}
    shapes = {"columns": {0: n, 1: Dim.AUTO}, "odd": {0: 2 * n + 1}}
    shapes |= {"more": {"half": {0: Dim("m")}}, "cache": {0: n, 1: Dim("past")}}
    export_model(Corners(), folder / "corners.pt2", inputs, dynamic_shapes=shapes)

    if os.environ.get("NDBRIDGE_FULL"):
        inputs = {"x": torch.arange(8.0), "index": torch.arange(100_000) % 7}
        export_model(Unguarded(), folder / "unguarded.pt2", inputs)
