WEIGHTS = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]


def write(folder):
    import torch
    from torch.export import Dim

    class Common(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weights = torch.nn.Parameter(torch.tensor(WEIGHTS))

        def forward(self, x, y, k):
            total = x @ self.weights + y.add_(1)[:, None]
            return {"sum": total, "same": x, "weights": self.weights, "twice": k + k}

    class Corners(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("runs", torch.zeros((), dtype=torch.int64))

        def forward(self, columns, flag, odd, more, viewed):
            self.runs.add_(1)
            first = columns[0] * 2 if flag else None
            return first, None, (odd[1:] + 1, more["half"] * 2), self.runs + 0, viewed[None]

    @torch.library.custom_op("tests::halve", mutates_args=())
    def halve(x: torch.Tensor) -> torch.Tensor:
        return x / 2

    halve.register_fake(torch.empty_like)

    class Proxied(torch.nn.Module):
        def forward(self, x):
            return halve(x)

    def compile_model(name, module, args, kwargs=None, shapes=None):
        program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
        torch._inductor.aoti_compile_and_package(program, package_path=str(folder / f"{name}.pt2"))
        return program

    batch = Dim("batch", max=1 << 20)
    inputs = {"x": torch.ones(5, 3), "y": torch.ones(5), "k": torch.tensor(1)}
    compile_model("common", Common(), (), inputs, {"x": {0: batch}, "y": {0: batch}, "k": None})
    n, half = Dim("n", max=50), torch.ones(4, dtype=torch.bfloat16)
    args = torch.ones(6, 4).t(), True, torch.ones(9), {"half": half}, torch.ones(4)
    shapes = {0: n, 1: Dim.AUTO}, None, {0: 2 * n + 1}, {"half": {0: Dim("m", min=3)}}, {0: n}
    compile_model("corners", Corners(), args, shapes=shapes)
    program = compile_model("proxied", Proxied(), (torch.ones(2),))
    torch.export.save(program, folder / "exported.pt2")
