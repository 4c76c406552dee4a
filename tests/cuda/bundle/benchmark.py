"""ndbridge on a GPU, beside torch and CuPy in the same run."""

import affine
import cupy
import driver
import torch
from _timing import best_times, duration, print_table

import ndbridge

SIZE, NUMBER, ROUNDS = (1 << 20, 5, 2) if driver.SIMULATED else (256 << 20, 2000, 30)


def row(label, ours, theirs, names, *, target, number=NUMBER):
    times = best_times({"ours": ours, "theirs": theirs}, names, number=number, rounds=ROUNDS)
    ratio = times["ours"] / times["theirs"]
    verdict = "met" if ratio <= target else "MISSED"
    return [label, *map(duration, times.values()), f"{ratio:.2f}", f"{target:.2f}", verdict]


def main():
    t = torch.empty(SIZE, dtype=torch.uint8, device="cuda")
    names = {
        "affine": affine,
        "x": torch.empty(4, device="cuda"),
        "torch": torch,
        "cupy": cupy,
        "ndbridge": ndbridge,
        "t": t,
        "c": cupy.empty(SIZE, "uint8"),
        "a": ndbridge.zeros(SIZE, "uint8", "cuda"),
        "pinned_t": torch.empty(SIZE, dtype=torch.uint8, pin_memory=True),
        "pinned_a": ndbridge.empty(SIZE, "uint8", "cuda_host"),
    }
    exchanges = [
        ("Import from torch", "ndbridge.from_dlpack(t)", "cupy.from_dlpack(t)"),
        ("Import from CuPy", "ndbridge.from_dlpack(c)", "torch.from_dlpack(c)"),
        ("Export to torch", "torch.from_dlpack(a)", "torch.from_dlpack(c)"),
        ("Export to CuPy", "cupy.from_dlpack(a)", "cupy.from_dlpack(t)"),
        ("torch to ndbridge to CuPy", "ndbridge.from_dlpack(t).cupy()", "cupy.from_dlpack(t)"),
        (
            "Pooled allocation",
            "ndbridge.empty(1024, 'float32', 'cuda')",
            "torch.empty(1024, dtype=torch.float32, device='cuda')",
        ),
    ]
    wait = ", non_blocking=True); torch.cuda.synchronize()"
    transfers = [
        (
            f"Pinned upload, {SIZE >> 20} MiB",
            "ndbridge.copy(a, pinned_a)",
            "t.copy_(pinned_t" + wait,
        ),
        (
            f"Pinned download, {SIZE >> 20} MiB",
            "ndbridge.copy(pinned_a, a)",
            "pinned_t.copy_(t" + wait,
        ),
    ]
    rows = [row(*case, names, target=1) for case in exchanges]
    launch = "An operator's launch", "affine.transform(x, 2.0)", "torch.mul(x, 2.0)"
    rows.append(row(*launch, names, target=1.2))
    rows += [row(*case, names, target=1 / 0.95, number=1) for case in transfers]
    title = (
        f"{ndbridge.cuda.device_info().name}, torch {torch.__version__}, CuPy {cupy.__version__}"
    )
    print_table(title, ["Operation", "ndbridge", "Peer", "Time ratio", "Target", ""], rows)
    if driver.SIMULATED:
        print("\nThis was the simulated driver: the figures mean nothing.")


if __name__ == "__main__":
    main()
