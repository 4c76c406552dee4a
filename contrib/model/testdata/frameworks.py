"""A worker's function that asks for other kinds of tensor."""

from __future__ import annotations

import jax
import torch


class Mixed(torch.nn.Module):
    def forward(self, plain, brain: torch.Tensor | None, other: jax.Array):
        assert isinstance(plain, torch.Tensor) and isinstance(other, jax.Array)
        assert not self.training and not torch.is_grad_enabled()
        tracked = plain.clone().requires_grad_()
        return tracked.t(), brain * 2, other + 1, torch.tensor(1 + 2j).conj()


mixed = Mixed()
