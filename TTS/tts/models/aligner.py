"""Which byte of its text each frame of a training clip speaks."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from TTS.codecs import Codec
from TTS.modeling.alignment import monotonic_path
from TTS.modeling.blocks import Convolution
from TTS.tts.models.code_rows import CodeRows

FASTEST_PACE = 2.5  # as a multiple of the mean; it bounds the bytes that one frame speaks
SKIP_COST = 2.0  # in nats, per byte that gets no frame
STRAY_SHARE = 0.2  # of the text: a frame that far from an even pace costs half a nat


class Aligner(nn.Module):
    """Each byte, with its near neighbours alone, predicts the first code of the frames that speak it.

    It learns from the likeliest path under its own predictions, as in Glow-TTS (Kim et al., 2020). At first it knows
    nothing, and that path is an even pace.
    """

    def __init__(self, width: int, codec: Codec, frames_per_byte: float) -> None:
        super().__init__()
        self.context, self.norm = Convolution(width, kernel_size=5), nn.LayerNorm(width)
        self.codes, self.max_advance = (
            CodeRows(codec, 1, width, summed=False),
            max(2, math.ceil(FASTEST_PACE / frames_per_byte)),
        )

    def forward(
        self, text: Tensor, padding: Tensor, codes: Tensor, frames: Tensor, sizes: Sequence[tuple[int, int]]
    ) -> tuple[Tensor, Tensor]:
        """For embedded `text` and `codes` of [batch, frames]: each frame's byte, and its log-probability there.

        `sizes` holds each clip's frames and bytes again, as numbers that need no wait for the device.
        """
        logits = self.norm(text + self.context(text, padding)) @ self.codes()[0].T
        scores = logits.float().log_softmax(-1).gather(2, codes[:, None].expand(-1, text.shape[1], -1)).mT
        fastest = max(math.ceil(size / max(count - 1, 1)) for count, size in sizes)  # in bytes per frame
        places = self.search(scores.detach(), frames, (~padding).sum(1), max(self.max_advance, fastest))
        return places, scores.gather(2, places[..., None])[..., 0]

    def search(self, scores: Tensor, frames: Tensor, sizes: Tensor, reach: int) -> Tensor:
        spoken = (torch.arange(scores.shape[1], device=scores.device) + 0.5) / frames[:, None]
        read = (torch.arange(scores.shape[2], device=scores.device) + 0.5) / sizes[:, None]
        scores = scores.nan_to_num() - ((spoken[:, :, None] - read[:, None]) / STRAY_SHARE).square() / 2
        costs = [SKIP_COST * max(0, move - 1) + 100 * max(0, move - self.max_advance) for move in range(reach + 1)]
        return monotonic_path(scores, frames, sizes, costs)
