"""The interface of a codec."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from TTS.config import BaseAudioConfig


@dataclass(frozen=True)
class CodecOptions:
    """What a user can say about a codec. None is the codec's own choice; one that can't obey raises `ConfigError`."""

    name: str
    path: str = ""  # a hub id or a folder, for a pretrained codec
    num_codebooks: int | None = None
    codebook_size: int | None = None
    hops_per_frame: int | None = None
    audio: BaseAudioConfig = field(default_factory=BaseAudioConfig)


class Codec(ABC):
    """Codes are integer arrays, [frames, codebooks]. Waveforms are mono float32 at `sample_rate`."""

    needs_fitting: ClassVar[bool] = False  # such a codec also takes its spectrogram from `options.audio`

    sample_rate: int
    frame_rate: float
    num_codebooks: int
    codebook_size: int
    fingerprint: str = ""  # equal fingerprints give tokens the same meaning; empty until fitted
    device: torch.device  # where a neural codec works; its user may change it

    def __init__(self, options: CodecOptions, saved: Path | None = None) -> None:
        """`saved` is the folder that `save_weights` wrote, when the codec is being loaded."""
        self.options = options

    @abstractmethod
    def encode(self, wave: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def decode(self, codes: np.ndarray) -> np.ndarray: ...

    def fit(self, waves: Iterable[np.ndarray]) -> None:  # noqa: B027
        """Learn the codebooks and set `fingerprint`. It may stop reading `waves` once it has enough."""

    def save_weights(self, folder: Path) -> None:  # noqa: B027
        """Write what the options alone can't rebuild."""

    def code_vectors(self) -> np.ndarray | None:
        """[codebooks, codes, any width]. A frame's vectors add up to its sound. None if the codec can't say."""
        return None

    def frames(self, duration_s: float) -> int:
        """How many frames a clip of that length gives, to within one."""
        return math.ceil(duration_s * self.frame_rate)

    def __str__(self) -> str:
        return (
            f"{self.options.name} ({self.num_codebooks} x {self.codebook_size} codes, {self.frame_rate:.4g} frames/s)"
        )
