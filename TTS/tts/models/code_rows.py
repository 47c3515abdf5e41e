"""A learned vector for each code, which starts out from how the code sounds."""

import torch
from torch import Tensor, nn

from TTS.codecs import Codec


class CodeRows(nn.Module):
    """Each row is a part of its own plus a projection of the codec's vector, so what one code learns serves its like.

    `summed` rows embed a frame as the sum of its codes. They share one projection, as the codec's vectors add up too.
    The others score codes, and start near zero.
    """

    sounds: Tensor | None

    def __init__(self, codec: Codec, books: int, width: int, *, summed: bool) -> None:
        super().__init__()
        vectors, sounds = codec.code_vectors(), None
        scale = 0.5 if summed else 0.01 if vectors is None else 0.0
        self.own = nn.Parameter(torch.randn(books, codec.codebook_size, width) * scale * (vectors is None) / books**0.5)
        if vectors is not None:
            sounds = torch.from_numpy(vectors[:books] - vectors[:books].mean(1, keepdims=True))
            sizes = sounds.square().sum(2, keepdim=True).mean(1, keepdim=True).sqrt().clamp(min=1e-6)
            sounds = sounds / (sizes[:1] if summed else sizes)
            self.projection = nn.Parameter(torch.randn(1 if summed else books, sounds.shape[2], width) * 2 * scale)
        self.register_buffer("sounds", sounds, persistent=False)

    def forward(self) -> Tensor:  # [codebooks, codes, width]
        return self.own if self.sounds is None else self.own + self.sounds @ self.projection
