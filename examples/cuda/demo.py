"""Runs a Go function's own kernel on a torch tensor. It needs a GPU.

From the root of the repository:

go run ./cmd/ndbridge build -o dist ./examples/cuda/affine
pip install . dist/affine-*.whl
python examples/cuda/demo.py
"""

import affine
import torch

with torch.cuda.stream(torch.cuda.Stream()):
    x = torch.arange(8, dtype=torch.float32, device="cuda")
    affine.apply(x, scale=2, shift=1)
    print(x.tolist())  # Nothing has had to synchronize.
