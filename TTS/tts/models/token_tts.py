"""An autoregressive transformer from text bytes to codec frames, which reads with a finger on the text.

The decoder takes one step per frame, and is shown the byte that is being spoken. A small head draws the frame's codes
one after another, and then says how far the finger moves. It can only go forwards, so no word is said twice, and the
move past the last byte is the end token. In training, a small aligner finds where the finger was.
"""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from TTS.codecs import Codec
from TTS.data import Corpus, Problem, Sample
from TTS.errors import InputError
from TTS.modeling.blocks import Convolution, Dropout, FeedForward, KVCache, Rotary, SelfAttention, padding_mask
from TTS.modeling.figures import heatmap
from TTS.modeling.sizing import Facts, voice_audio_block, voice_schedule
from TTS.text import plain_words
from TTS.tts.configs import TokenTTSConfig
from TTS.tts.datasets.examples import TokenExamples, spoken_text
from TTS.tts.models.aligner import Aligner
from TTS.tts.models.base import Voice
from TTS.tts.models.code_rows import CodeRows
from TTS.tts.sampling import Sampling, pick, uniform_draws
from TTS.tts.takes import Endings, Prompt, Take

logger = logging.getLogger(__name__)

BYTES = 256
MAX_DWELL = 63  # frames on one byte that the decoder can count
FASTEST_PACE = 2.5  # as a multiple of the mean; the finger can keep up with that


class TokenTTS(Voice):
    config_class = TokenTTSConfig

    def __init__(self, config: TokenTTSConfig, codec: Codec) -> None:
        super().__init__(config, codec)
        width, books, self.max_advance = config.width, codec.num_codebooks, _max_advance(config)
        self.byte_embedding = nn.Embedding(BYTES, width)
        self.speaker_embedding = nn.Embedding(len(self.speakers), width)
        self.aligner = Aligner(width, codec, self.max_advance)
        self.encoder = nn.ModuleList(EncoderBlock(config) for _ in range(config.num_encoder_layers))
        self.encoder_norm = nn.LayerNorm(width)
        self.code_embedding = CodeRows(codec, books, width, summed=True)
        self.dwell_embedding = nn.Embedding(MAX_DWELL + 1, width)
        self.decoder = nn.ModuleList(DecoderBlock(config) for _ in range(config.num_decoder_layers))
        self.decoder_norm = nn.LayerNorm(width)
        self.within_frame = FeedForward(width, 1)
        self.code_outputs = CodeRows(codec, books, width, summed=False)
        self.code_bias = nn.Parameter(torch.zeros(books, 1, codec.codebook_size))
        self.move = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, self.max_advance + 1))
        for embedding in (self.speaker_embedding, self.dwell_embedding):
            nn.init.normal_(embedding.weight, std=0.2)

    def forward(self, text: Tensor, padding: Tensor, codes: Tensor, speakers: Tensor, places: Tensor) -> Any:  # type: ignore[override]
        """Score `codes`, [batch, frames, codebooks], where each frame speaks the byte that `places` gives.

        Returns the logits of the codes, [codebooks, batch * frames, codes], and of the move after each frame.
        """
        embedded = _look_up(self.code_embedding(), codes).cumsum(2)  # [batch, frames, codebooks, width]
        past = F.pad(embedded[:, :-1, -1], (0, 0, 1, 0))
        if self.training and self.config.frame_dropout:
            past = past * (torch.rand_like(past[..., :1]) >= self.config.frame_dropout)
        frames = torch.arange(places.shape[1], device=places.device)
        arrivals = (frames * (places != places.roll(1, dims=1))).cummax(1).values
        states = self._decode(past, self._encode(text, padding, speakers), places, frames - arrivals)
        known = F.pad(embedded[:, :, :-1], (0, 0, 1, 0))  # the earlier codes of the same frame
        mixed = self._mix(states[:, :, None] + known).flatten(0, 1).transpose(0, 1)
        return torch.baddbmm(self.code_bias, mixed, self.code_outputs().mT), self.move(states + embedded[:, :, -1])

    def _rotary(self, first: int, x: Tensor) -> Rotary:
        positions = torch.arange(first, first + x.shape[1], device=x.device)
        return Rotary.at(positions, self.config.width // self.config.num_heads)

    def _embed(self, text: Tensor, speakers: Tensor) -> Tensor:
        return self.byte_embedding(text) + self.speaker_embedding(speakers)[:, None]

    def _encode(self, text: Tensor, padding: Tensor, speakers: Tensor) -> Tensor:
        x, rotary = self._embed(text, speakers), self._rotary(0, text)
        for block in self.encoder:
            x = block(x, rotary, padding)
        return self.encoder_norm(x)

    def _decode(
        self, past: Tensor, text: Tensor, places: Tensor, dwell: Tensor, caches: Sequence[KVCache] = ()
    ) -> Tensor:
        """`dwell` counts the frames that were spent on the same byte before."""
        x = past + text.gather(1, places[..., None].expand_as(past)) + self.dwell_embedding(dwell.clamp(max=MAX_DWELL))
        rotary = self._rotary(caches[0].length if caches else 0, x)
        for index, block in enumerate(self.decoder):
            x = block(x, rotary, caches[index] if caches else None)
        return self.decoder_norm(x)

    def _mix(self, x: Tensor) -> Tensor:
        return x + self.within_frame(x)

    def train_step(self, batch: dict[str, Any], criterion: Any = None, optimizer_idx: int | None = None) -> Any:
        text, padding, speakers, frames = (batch[name] for name in ("text_tokens", "text_mask", "speakers", "lengths"))
        codes = batch["tokens"].unflatten(1, (-1, self.codec.num_codebooks))
        places, fits = self.aligner(self._embed(text, speakers), padding, codes[..., 0], frames)
        code_logits, move_logits = self(text, padding, codes, speakers, places)

        real = ~padding_mask(frames, codes.shape[1])  # by position, never by id: 0 is both a code and the padding
        following = F.pad(places[:, 1:], (0, 1)).where(F.pad(real[:, 1:], (0, 1)), (~padding).sum(1, keepdim=True))
        moves = (following - places).clamp(max=self.max_advance)
        code_losses = F.cross_entropy(
            code_logits.flatten(0, 1).float(), codes.movedim(2, 0).flatten(), reduction="none"
        )
        move_losses = F.cross_entropy(move_logits.float().transpose(1, 2), moves, reduction="none")
        count = real.sum()
        code_loss = (code_losses.view(-1, *real.shape).mean(0) * real).sum() / count
        move_loss = (move_losses if self.config.loss_masking is False else move_losses * real).sum() / count
        alignment_loss = -(fits * real).sum() / count
        parts = {"code_loss": code_loss, "move_loss": move_loss, "alignment_loss": alignment_loss}
        loss = code_loss + (move_loss + alignment_loss) / self.codec.num_codebooks  # every choice weighs the same
        losses = {"loss": loss, "loss_weight": count * self.codec.num_codebooks}
        return {"places": places}, losses | {name: value.detach() for name, value in parts.items()}

    def eval_log(self, batch: dict[str, Any], outputs: dict[str, Any], logger: Any, steps: int) -> None:
        places = outputs["places"][0, : batch["lengths"][0]].cpu().numpy()
        logger.eval_figures(steps, {"alignment": heatmap(np.eye(places[-1] + 1)[places], "text byte")})

    def generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Take]:
        device, books, rows = self.device, self.codec.num_codebooks, len(prompts)
        texts = [torch.tensor(list(prompt.text.encode()), device=device) for prompt in prompts]
        sizes, text = torch.tensor(list(map(len, texts)), device=device), pad_sequence(texts, batch_first=True)
        speakers = torch.tensor([self.speakers.index(prompt.speaker) for prompt in prompts], device=device)
        text = self._encode(text, padding_mask(sizes, text.shape[1]), speakers)
        limits = [self.frame_limit(prompt.text) for prompt in prompts]
        draws = uniform_draws([prompt.seed for prompt in prompts], limits, books).to(device)

        embeddings, outputs = self.code_embedding(), self.code_outputs()
        caches, endings, frames = [KVCache(len(draws)) for _ in self.decoder], Endings(limits, device), []
        said = torch.zeros(rows, books, self.codec.codebook_size, dtype=torch.bool, device=device)
        place, dwell, stays = torch.zeros_like(sizes), torch.zeros_like(sizes), torch.ones(rows, device=device)
        known = torch.zeros_like(text[:, 0])
        for step, frame_draws in enumerate(draws):
            if endings.all_over(step, place >= sizes):
                break
            place = torch.minimum(place, sizes - 1)
            state = self._decode(known[:, None], text, place[:, None], dwell[:, None], caches)[:, 0]
            codes, known = [], torch.zeros_like(known)
            for book in range(books):
                logits = F.linear(self._mix(state + known), outputs[book], self.code_bias[book, 0])
                codes.append(pick(logits, sampling, frame_draws[:, book], said[:, book]))
                known = known + embeddings[book, codes[-1]]
            frames.append(torch.stack(codes, dim=1))
            said.scatter_(2, frames[-1][..., None], True)
            # Each byte gets its median length. The likeliest move is always to stay, and a drawn one makes it stumble.
            moves = self.move(state + known).float().softmax(-1)
            leaves = (stays := stays * moves[:, 0]) < 0.5
            place, dwell, stays = (
                place + leaves * (1 + moves[:, 1:].argmax(-1)),
                ~leaves * (dwell + 1),
                stays.where(~leaves, 1),
            )
        return endings.cut(torch.stack(frames, dim=1))

    def get_examples(self, samples: Sequence[Sample], *, is_eval: bool) -> TokenExamples:
        return TokenExamples(self.config, samples, self.codec, is_eval)

    def blocks(self) -> list[nn.Module]:
        return [*self.encoder, *self.decoder]

    def hidden_layers(self) -> list[nn.Module]:
        return [*self.blocks(), self.within_frame]

    def vocabulary_keys(self) -> set[str]:
        return {"speaker_embedding.weight"}

    @classmethod
    def review_with(cls, config: TokenTTSConfig, corpus: Corpus, codec: Codec, origin: Path | None) -> list[Problem]:
        seen = set(config.alphabet or "").union(*(spoken_text(sample, config) for sample in corpus.train))
        config.alphabet, config.max_advance = "".join(sorted(seen)), _max_advance(config)
        return []

    @classmethod
    def readable(cls, text: str, config: TokenTTSConfig) -> str:
        """A byte that was never trained is noise to the model, so it gets the other letter case, or is left out."""
        cleaned = super().readable(text, config)
        if config.alphabet is None:
            return cleaned
        known = set(config.alphabet)
        forms = {c: next((f for f in (c, c.lower(), c.upper()) if known.issuperset(f)), "") for c in set(cleaned)}
        kept = "".join(forms[c] or (" " if " " in known and not c.isalpha() else "") for c in cleaned)
        if not plain_words(kept):
            raise InputError(f"This voice never saw the letters of {text[:80]!r}. It knows: {config.alphabet[:200]}")
        if lost := sorted(c for c, form in forms.items() if not form):
            logger.warning("This voice never saw %s, and leaves it out.", ", ".join(map(repr, lost)))
        return " ".join(kept.split())

    @classmethod
    def suggest(cls, facts: Facts) -> dict[str, Any]:
        if facts.gpu_memory_gb and facts.hours >= 10:
            size, lr = {"width": 512, "num_heads": 8, "num_encoder_layers": 4, "num_decoder_layers": 8}, 1e-3
        elif facts.hours >= 2:
            size, lr = {"width": 192, "num_encoder_layers": 3, "num_decoder_layers": 4}, 3e-3
        else:
            size, lr = {"width": 128, "num_encoder_layers": 2, "num_decoder_layers": 3, "ff_expansion": 2}, 6e-3
        batch_s = min(15 * facts.gpu_memory_gb, 40 * facts.hours + 30) if facts.gpu_memory_gb else 30
        return {
            "audio": voice_audio_block(facts.sample_rate),
            "codec": "mel_rvq",
            "num_codebooks": 4,
            "codebook_size": 512 if facts.hours >= 2 else 256,
            **size,
            **voice_schedule(facts, batch_s=batch_s, epochs=40, min_steps=1000, lr=lr),
        }


def _max_advance(config: TokenTTSConfig) -> int:
    return config.max_advance or max(2, math.ceil(FASTEST_PACE / (config.frames_per_byte or 1)))


def _look_up(rows: Tensor, codes: Tensor) -> Tensor:
    return F.embedding(codes + rows.shape[1] * torch.arange(len(rows), device=codes.device), rows.flatten(0, 1))


class EncoderBlock(nn.Module):
    def __init__(self, config: TokenTTSConfig) -> None:
        super().__init__()
        self.convolution = Convolution(config.width, kernel_size=7)
        self.attention = SelfAttention(config.width, config.num_heads)
        self.feed_forward = FeedForward(config.width, config.ff_expansion)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, rotary: Rotary, padding: Tensor) -> Tensor:
        x = x + self.dropout(self.convolution(x, padding))
        x = x + self.dropout(self.attention(x, rotary, padding))
        return x + self.dropout(self.feed_forward(x))


class DecoderBlock(nn.Module):
    def __init__(self, config: TokenTTSConfig) -> None:
        super().__init__()
        self.attention = SelfAttention(config.width, config.num_heads)
        self.feed_forward = FeedForward(config.width, config.ff_expansion)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, rotary: Rotary, cache: KVCache | None) -> Tensor:
        x = x + self.dropout(self.attention(x, rotary, None, cache))
        return x + self.dropout(self.feed_forward(x))
