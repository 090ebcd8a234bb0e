"""Choose where a network runs, and in which precision."""

import ctypes
import os
import platform
from typing import TYPE_CHECKING

from resight.pipeline_lib.errors import UserError

if TYPE_CHECKING:
    import torch


def is_cpu(name: str) -> bool:
    """Whether `choose_device` gives the CPU. A machine without a GPU's driver need not wait for torch to say so."""
    return name == "cpu" or (name == "auto" and not _has_driver()) or choose_device(name).type == "cpu"


def _has_driver() -> bool:
    if (platform.system(), platform.machine()) == ("Darwin", "arm64") or os.path.exists("/dev/kfd"):  # Apple's, AMD's
        return True
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def choose_device(name: str) -> "torch.device":
    """The named device, or for "auto" the first there is of CUDA, Apple's MPS and the CPU."""
    import torch

    present = [f"cuda:{number}" for number in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)]
    if present:
        present.insert(0, "cuda")
    if torch.backends.mps.is_available():
        present.append("mps")
    present.append("cpu")
    if name != "auto" and name not in present:
        raise UserError(f"This machine has no device {name!r}; choose one of {', '.join(present)}.")
    return torch.device(present[0] if name == "auto" else name)


def choose_devices(name: str) -> "list[torch.device]":
    """As `choose_device`, but "cuda" without a number means every GPU."""
    import torch

    device = choose_device(name)
    if device.type == "cuda" and device.index is None:
        return [torch.device("cuda", number) for number in range(torch.cuda.device_count())]
    return [device]


def choose_precision(device: "torch.device") -> "torch.dtype":
    """bfloat16 on a processor that has instructions for it, where it doubles the speed; otherwise float32."""
    import torch

    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return torch.bfloat16 if device.type == "cpu" and native() else torch.float32
