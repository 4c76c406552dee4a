"""export.py PATH trains a torch model with Go's operators, and writes it for ../service."""

import sys

import task
import torch

import ndbridge
import operators


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.gain, self.down = (
            torch.nn.Parameter(torch.tensor(w)) for w in task.first_weights()
        )

    def forward(self, wave: torch.Tensor, circle: torch.Tensor) -> dict[str, torch.Tensor]:
        drawn = operators.rms_norm(torch.tanh(wave @ self.up), self.gain) @ self.down
        return {"drawn": drawn, "loss": operators.soft_dtw(drawn, circle, gamma=task.GAMMA)}


def main(path: str) -> None:
    model, (wave, circle) = Model(), map(torch.from_numpy, task.data())
    optimizer = torch.optim.SGD(model.parameters(), lr=task.RATE)
    for _ in range(task.STEPS):
        optimizer.zero_grad()
        model(wave, circle)["loss"].mean().backward()
        optimizer.step()

    inputs = {"wave": wave, "circle": circle}
    batch, auto = torch.export.Dim("batch"), torch.export.Dim.AUTO
    ndbridge.export_model(
        model, path, inputs, dynamic_shapes={name: {0: batch, 1: auto} for name in inputs}
    )
    ndbridge.save(f"{path}.npz", {name: tensor[:3] for name, tensor in inputs.items()})
    print("Python:", *(f"{loss:.3f}" for loss in model(wave[:3], circle[:3])["loss"].tolist()))


if __name__ == "__main__":
    main(sys.argv[1])
