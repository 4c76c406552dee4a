"""GPT-2 with its cache as one tensor, and its export for Go."""

import base64
import json
from pathlib import Path

import torch
from torch.nn import functional

import ndbridge


class GPT2(torch.nn.Module):
    """Gives the scores of the next token. `weights` has the names of the published files."""

    def __init__(self, weights: dict[str, torch.Tensor], heads: int) -> None:
        super().__init__()
        for name, tensor in weights.items():
            self.register_buffer(name.replace(".", "_"), tensor)
        self.heads, self.layers = heads, sum(name.endswith("ln_1.weight") for name in weights)
        self.positions, self.width = weights["wpe.weight"].shape

    def pair(self, name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return getattr(self, f"{name}_weight"), getattr(self, f"{name}_bias")

    def norm(self, name: str, x: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, (self.width,), *self.pair(name))

    def linear(self, name: str, x: torch.Tensor) -> torch.Tensor:
        weight, bias = self.pair(name)
        return torch.addmm(bias, x, weight)

    def new_cache(self, length: int) -> torch.Tensor:
        """Each layer's keys and values, for that many earlier tokens."""
        return torch.zeros(self.layers, 2, self.heads, length, self.width // self.heads)

    def forward(self, ids: torch.Tensor, cache: torch.Tensor) -> dict[str, torch.Tensor]:
        seen = torch.arange(cache.shape[3] + ids.shape[0])
        places = torch.arange(ids.shape[0]) + cache.shape[3]
        visible = seen <= places[:, None]
        x = self.wte_weight[ids] + self.wpe_weight[places]
        grown = []
        for layer in range(self.layers):
            parts = self.linear(f"h_{layer}_attn_c_attn", self.norm(f"h_{layer}_ln_1", x))
            parts = parts.unflatten(1, (3, self.heads, -1)).permute(1, 2, 0, 3)
            grown.append(torch.cat([cache[layer], parts[1:]], dim=2))
            keys, values = grown[-1]
            weights = parts[0] @ keys.mT / keys.shape[2] ** 0.5
            mixed = weights.masked_fill(~visible, -torch.inf).softmax(2) @ values
            x = x + self.linear(f"h_{layer}_attn_c_proj", mixed.transpose(0, 1).flatten(1))
            wide = self.linear(f"h_{layer}_mlp_c_fc", self.norm(f"h_{layer}_ln_2", x))
            x = x + self.linear(f"h_{layer}_mlp_c_proj", functional.gelu(wide, approximate="tanh"))
        scores = functional.linear(self.norm("ln_f", x[-1:]), self.wte_weight)[0]
        return {"scores": scores, "next_cache": torch.stack(grown)}


def export(model: GPT2, tokens: list[bytes], folder: Path) -> None:
    """Writes the model, and then its settings. The last token ends a text."""
    varying = torch.export.Dim.DYNAMIC
    ndbridge.export_model(
        model,
        folder / "model.onnx",
        {"ids": torch.arange(3), "cache": model.new_cache(5)},
        dynamic_shapes={"ids": {0: varying}, "cache": {3: varying}},
    )
    encoded = [base64.b64encode(token).decode() for token in tokens]
    settings = {"positions": model.positions, "tokens": encoded}
    (folder / "settings.json").write_text(json.dumps(settings))
