"""Which kind of device to work on."""

import os

import torch

from TTS.errors import InputError


def best_device() -> str:
    """CUDA, else MPS, else the CPU; or what the variable LYRE_DEVICE names."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kinds = [kind for kind, is_there in present.items() if is_there]
    named = os.environ.get("LYRE_DEVICE") or kinds[0]
    if named not in kinds:
        raise InputError(f"LYRE_DEVICE is {named!r}, and this machine has: {', '.join(kinds)}. Change or unset it.")
    return named
