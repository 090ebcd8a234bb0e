"""Choose where a network runs, and in which precision."""

import torch

from resight.pipeline_lib.errors import UserError


def choose_device(name: str) -> torch.device:
    """The named device, or for "auto" the first there is of CUDA, Apple's MPS and the CPU."""
    present = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if present:
        present.insert(0, "cuda")
    if torch.backends.mps.is_available():
        present.append("mps")
    present.append("cpu")
    if name != "auto" and name not in present:
        raise UserError(f"This machine has no device {name!r}; choose one of {', '.join(present)}.")
    return torch.device(present[0] if name == "auto" else name)


def choose_precision(device: torch.device) -> torch.dtype:
    """bfloat16 on a processor that has instructions for it, where it doubles the speed; otherwise float32."""
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return torch.bfloat16 if device.type == "cpu" and native() else torch.float32
