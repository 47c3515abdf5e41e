"""A transformers language model with more tokens.

The new tokens' rows are a table of their own, so that under LoRA they train and are saved while the old rows stay
frozen, and so that scoring speech alone skips the text rows.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from TTS.errors import ConfigError

SPARE_TOKENS = 16  # a tokenizer may hold a few that its model has no row for, such as an image's
NEW_ROW_SPREAD = 0.5  # of the old rows': wide enough to tell tokens apart, with a first loss that is not far off


class SplitEmbedding(nn.Module):
    def __init__(self, text: Any, speech: Any) -> None:
        super().__init__()
        self.text, self.speech, self.boundary = text, speech, len(text.weight)

    @property
    def weight(self) -> Tensor:  # some models read its type and device
        return self.text.weight

    def forward(self, ids: Tensor) -> Tensor:
        text, speech = self.text(ids.clamp(max=self.boundary - 1)), self.speech((ids - self.boundary).clamp(min=0))
        return torch.where((ids < self.boundary)[..., None], text, speech)


class SplitHead(SplitEmbedding):
    speech_only = False
    stand_in: Callable[[Tensor], Tensor] | None = None

    def forward(self, states: Tensor) -> Tensor:
        if self.stand_in:
            return self.stand_in(states)
        return self.speech(states) if self.speech_only else torch.cat([self.text(states), self.speech(states)], dim=-1)


def extend(lm: Any, boundary: int, size: int, *, keep_rows: bool) -> None:
    """Give `lm` trainable rows for the ids from `boundary` to `size`: its own if `keep_rows`, else zeros to fill."""
    embedding, head = lm.get_input_embeddings(), lm.get_output_embeddings()
    if not isinstance(embedding, nn.Embedding) or not isinstance(head, nn.Linear):
        raise ConfigError(f"base_model: {type(lm).__name__} has no plain embedding and output layer to extend.")
    needed = size if keep_rows else boundary
    if len(embedding.weight) + SPARE_TOKENS * (not keep_rows) < needed:
        raise ConfigError(
            f"tokenizer: has {needed} tokens, and the model {len(embedding.weight)}. Use the model's own."
        )

    def split(values: Tensor) -> tuple[nn.Parameter, nn.Parameter]:
        old = values.detach()
        if len(old) < boundary:
            old = torch.cat([old, old.mean(0).expand(boundary - len(old), *old.shape[1:])])
        new = old[boundary:size].clone() if keep_rows else old.new_zeros(size - boundary, *old.shape[1:])
        return nn.Parameter(old[:boundary].clone(), values.requires_grad), nn.Parameter(new)

    rows = split(embedding.weight)
    outputs = rows if head.weight is embedding.weight else split(head.weight)
    biases = (None, None) if head.bias is None else split(head.bias)
    lm.set_input_embeddings(SplitEmbedding(*(_holding(embedding, weight) for weight in rows)))
    lm.set_output_embeddings(SplitHead(*(_holding(head, *pair) for pair in zip(outputs, biases, strict=True))))
    lm.get_input_embeddings().speech.padding_idx = None


@torch.no_grad()
def start_rows(lm: Any, directions: Tensor) -> None:
    """Place the new rows around the mean of the old ones. `directions` is [new tokens, width], of unit variance."""
    for layer in (lm.get_input_embeddings(), lm.get_output_embeddings()):
        old = layer.text.weight
        layer.speech.weight.copy_(old.mean(0) + NEW_ROW_SPREAD * old.std(0) * directions)
        if getattr(layer.text, "bias", None) is not None:
            layer.speech.bias.fill_(layer.text.bias.mean())


def join(lm: Any) -> None:
    """Undo the split in place, which leaves a plain model of the larger vocabulary."""
    embedding, head = lm.get_input_embeddings(), lm.get_output_embeddings()

    def joined(layer: Any, name: str) -> nn.Parameter | None:
        parts = [getattr(layer.text, name), getattr(layer.speech, name)]
        return None if parts[0] is None else nn.Parameter(torch.cat(parts).detach())

    rows = joined(embedding, "weight")
    outputs = rows if head.speech.weight is embedding.speech.weight else joined(head, "weight")
    lm.set_input_embeddings(_holding(embedding.text, rows))
    lm.set_output_embeddings(_holding(head.text, outputs, joined(head, "bias")))
    lm.config.get_text_config().vocab_size = len(lm.get_input_embeddings().weight)


@contextmanager
def speech_only(lm: Any, enabled: bool = True) -> Iterator[int]:
    """Within the block, logits start at the id that it yields."""
    head = lm.get_output_embeddings()
    head.speech_only = enabled
    try:
        yield head.boundary if enabled else 0
    finally:
        head.speech_only = False


def _with_head(lm: Any, stand_in: Callable[[Tensor], Tensor], **arguments: Any) -> Tensor:
    head = lm.get_output_embeddings()
    head.stand_in = stand_in
    try:
        return lm(**arguments, use_cache=False).logits
    finally:
        head.stand_in = None


def final_states(lm: Any, **arguments: Any) -> Tensor:
    """What the model hands to its output layer, [positions of all rows, width]. No logits are computed."""
    seen = []

    def note(states: Tensor) -> Tensor:
        seen.append(states)
        return states[..., :1].detach().clone()

    _with_head(lm, note, **arguments)
    return seen[0].flatten(0, -2)


@torch.no_grad()
def logit_rule(lm: Any) -> tuple[float, float | None]:
    """The factor that the model puts on its output layer's logits, and the cap that it then squashes them to.

    Each family names these differently, so they are measured.
    """
    given = torch.tensor([2.0**-10, 2.0**20, -30.0, -3.0, 1.0, 10.0, 100.0])
    found = _with_head(lm, lambda _: given.clone()[None, None], input_ids=torch.zeros(1, 1, dtype=torch.long)).flatten()
    scale = float(f"{found[0] / given[0]:.6g}")
    cap = float(found[1]) if found[1] < scale * given[1] / 2 else None
    expected = cap * torch.tanh(scale * given / cap) if cap else scale * given
    if found.shape != given.shape or not torch.allclose(found, expected, rtol=1e-4):
        raise ConfigError(f"base_model: {type(lm).__name__} changes its logits by more than a factor and a tanh.")
    return scale, cap


def _holding(layer: Any, weight: Any, bias: Any = None) -> Any:
    """A layer of the same class, which may scale its output as Gemma's does, around other parameters."""
    twin = copy.copy(layer)
    twin._parameters = {}
    twin.weight = weight
    if isinstance(layer, nn.Linear):
        twin.register_parameter("bias", bias)
        twin.out_features = len(weight)
    else:
        twin.num_embeddings = len(weight)
    return twin
