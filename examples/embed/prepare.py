"""Puts what an engine needs into a folder: python prepare.py ENGINE FOLDER."""

import shutil
import sys
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download

FILES = {"onnx": "model.onnx", "aoti": "model.pt2", "python": "encoder.py"}


def download(name: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", name), path)


def compile_module(module: Any, path: Path) -> None:
    import torch

    import ndbridge

    names = "input_ids", "attention_mask", "token_type_ids"
    example = {name: torch.ones(8, 128, dtype=torch.int64) for name in names}
    axes = {0: torch.export.Dim("texts", max=1024), 1: torch.export.Dim("tokens", max=512)}
    ndbridge.export_model(module, path, example, dynamic_shapes=dict.fromkeys(names, axes))


def make(name: str, path: Path) -> None:
    match name:
        case "vocab.txt":
            download(name, path)
        case "model.onnx":
            download(f"onnx/{name}", path)
        case "model.pt2":
            from encoder import encode

            compile_module(encode, path)
        case "encoder.py":
            shutil.copyfile(Path(__file__).with_name(name), path)


def main(engine: str, folder: Path) -> None:
    if engine not in FILES:
        sys.exit(f"want the engine onnx, aoti or python, got {engine!r}")
    folder.mkdir(parents=True, exist_ok=True)
    for name in "vocab.txt", FILES[engine]:
        if not (folder / name).exists():
            unfinished = folder / f"unfinished.{name}"
            make(name, unfinished)
            unfinished.rename(folder / name)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
