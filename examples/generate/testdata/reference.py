"""Fills a folder, and prints the ids that Python gives: reference.py tiny|real FOLDER PROMPTS."""

import json
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import gpt2
import prepare

ADDED = 24


def tiny(folder, prompts):
    """A small model with random weights, which reads the whole text at each step."""
    torch.manual_seed(0)
    shapes = {"ln_1": (8,), "ln_2": (8,), "attn.c_attn": (8, 24), "attn.c_proj": (8, 8)}
    shapes |= {"mlp.c_fc": (8, 32), "mlp.c_proj": (32, 8)}
    shapes = {f"h.{i}.{name}": shape for i in range(2) for name, shape in shapes.items()}
    weights = {"wte.weight": torch.randn(257, 8), "wpe.weight": 9 * torch.randn(128, 8)}
    for name, shape in (shapes | {"ln_f": (8,)}).items():
        weights |= {f"{name}.weight": torch.randn(shape), f"{name}.bias": torch.randn(shape[-1])}
    model = gpt2.GPT2(weights, heads=2)
    gpt2.export(model, [*(bytes([byte]) for byte in range(256)), b"<end>"], folder)
    for prompt in prompts:
        ids = list(prompt.encode())
        for _ in range(ADDED):
            ids.append(int(model(torch.tensor(ids), model.new_cache(0))["scores"].argmax()))
        yield ids[: ids.index(256)] if 256 in ids else ids


def real(folder, prompts):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    prepare.main(folder)
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    for prompt in prompts:
        inputs = tokenizer(prompt, return_tensors="pt")
        (ids,) = model.generate(**inputs, max_new_tokens=ADDED, do_sample=False).tolist()
        yield [token for token in ids if token != tokenizer.eos_token_id]


if __name__ == "__main__":
    answers = list(globals()[sys.argv[1]](Path(sys.argv[2]), sys.argv[3:]))
    print(json.dumps(answers))
