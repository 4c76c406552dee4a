"""Runs a GPU operator that is written in Go, and takes its gradient in torch.

From the root of the repository:

pip install nvidia-cuda-nvcc
go run ./cmd/ndbridge build -o dist ./examples/cuda/affine
pip install . dist/affine-*.whl
python examples/cuda/demo.py

On a machine with no GPU, put tests/cuda/simulate before the last command, and name your
environment's python by its path.
"""

import affine
import torch

with torch.cuda.stream(torch.cuda.Stream()):
    x = torch.arange(8, dtype=torch.float32).cuda().requires_grad_()
    y = affine.transform(x, scale=2, shift=1)
    (gradient,) = torch.autograd.grad(y, x, torch.ones(8).cuda())
    print(y.tolist(), gradient.tolist(), sep="\n")  # Nothing has had to synchronize.
