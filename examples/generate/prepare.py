"""Downloads distilgpt2, and exports it to a folder: python prepare.py FOLDER."""

import json
import sys
from pathlib import Path

from gpt2 import GPT2, export
from huggingface_hub import hf_hub_download

import ndbridge


def download(name: str) -> Path:
    return Path(hf_hub_download("distilbert/distilgpt2", name))


def read_tokens() -> list[bytes]:
    """vocab.json spells a printable byte as itself, and the others from U+0100 on."""
    hidden = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    to_bytes = dict(enumerate(hidden, start=256))
    ids = json.loads(download("vocab.json").read_bytes())
    return [token.translate(to_bytes).encode("latin-1") for token in sorted(ids, key=ids.get)]


def main(folder: Path) -> None:
    if (folder / "settings.json").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    weights = {
        name.removeprefix("transformer."): array.torch()
        for name, array in ndbridge.load(download("model.safetensors")).items()
        if not name.endswith(".attn.bias")  # A mask, which the model makes for itself.
    }
    heads = json.loads(download("config.json").read_bytes())["n_head"]
    export(GPT2(weights, heads), read_tokens(), folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
