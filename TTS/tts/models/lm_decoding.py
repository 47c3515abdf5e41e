"""A language model's logits for the next token, step after step, for a batch that may lose rows."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from TTS.modeling.blocks import KVCache, Rotary

LLAMA_KIN = ("llama", "mistral", "qwen2", "qwen3")
STATIC_ROPES = ("default", "linear", "llama3", "yarn")  # the others change with the length so far


class Decoding:
    """Through the model's own `forward`. `visible`, [batch, positions], is false for the padding on the left."""

    def __init__(self, lm: Any, visible: Tensor) -> None:
        self.lm, self.visible, self._cache = lm, visible, None

    def next(self, inputs: Tensor) -> Tensor:
        """Take the prompts, or the tokens just drawn, and return [batch, tokens]."""
        positions = (self.visible.cumsum(1)[:, -inputs.shape[1] :] - 1).clamp(min=0)
        logits = self._logits(inputs, positions)
        self.visible = F.pad(self.visible, (0, 1), value=True)
        return logits

    def keep(self, rows: Tensor) -> None:
        self.visible = self.visible[rows]
        self._keep_cached(rows)

    def _logits(self, inputs: Tensor, positions: Tensor) -> Tensor:
        arguments = {"input_ids": inputs, "attention_mask": self.visible.long(), "position_ids": positions}
        output = self.lm(**arguments, cache=self._cache, use_cache=True, logits_to_keep=1)
        self._cache = output.cache
        return output.logits[:, -1]

    def _keep_cached(self, rows: Tensor) -> None:
        self._cache.reorder_cache(rows)  # type: ignore[attr-defined]


class LlamaDecoding(Decoding):
    """The same arithmetic in a third of the calls. With one token a step, calls cost as much as a small model does."""

    def __init__(self, lm: Any, visible: Tensor, capacity: int) -> None:
        super().__init__(lm, visible)
        self._layers = [_Layer(layer, capacity) for layer in lm.model.layers]
        self._groups = lm.config.num_attention_heads // lm.config.num_key_value_heads

    def _logits(self, inputs: Tensor, positions: Tensor) -> Tensor:
        body, count = self.lm.model, inputs.shape[1]
        x = body.embed_tokens(inputs)
        cos, sin = (part[:, None] for part in body.rotary_emb(x, positions))
        sin[..., : sin.shape[-1] // 2] *= -1
        keys = torch.arange(self.visible.shape[1], device=x.device)
        queries = keys[-count:, None]
        seen = (keys < queries) & self.visible[:, None] | (keys == queries)  # padding sees itself, or it would be NaN
        mask = x.new_zeros(seen.shape).masked_fill_(~seen, -torch.inf).repeat(1, self._groups, 1)[:, None]
        for layer in self._layers:
            x = layer(x, Rotary(cos, sin), mask)
        return self.lm.lm_head(body.norm(x[:, -1]))

    def _keep_cached(self, rows: Tensor) -> None:
        for layer in self._layers:
            layer.cache.keep(rows)


class _Layer:
    """Holds plain functions, since looking up and calling a module takes as long as a small operation."""

    def __init__(self, layer: Any, capacity: int) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.cache, self.head_width, self.scale = KVCache(capacity), attention.head_dim, attention.scaling
        self.q, self.k, self.v, self.out = (_linear(getattr(attention, f"{name}_proj")) for name in "qkvo")
        self.gate, self.up, self.down = map(_linear, (mlp.gate_proj, mlp.up_proj, mlp.down_proj))
        self.first_norm, self.last_norm = _norm(layer.input_layernorm), _norm(layer.post_attention_layernorm)
        self.q_norm, self.k_norm = (_norm(getattr(attention, name, None)) for name in ("q_norm", "k_norm"))
        self.activation = mlp.act_fn.forward

    def __call__(self, x: Tensor, rotary: Rotary, mask: Tensor) -> Tensor:
        normed, heads = self.first_norm(x), (*x.shape[:2], -1, self.head_width)
        queries = rotary(self.q_norm(self.q(normed).view(heads)).transpose(1, 2))
        keys = rotary(self.k_norm(self.k(normed).view(heads)).transpose(1, 2))
        keys, values = self.cache.extend(keys, self.v(normed).view(heads).transpose(1, 2))
        # The heads that share a key stand as further queries of one head, so that no key is copied.
        grouped = queries.reshape(*keys.shape[:2], -1, self.head_width)
        attended = F.scaled_dot_product_attention(grouped, keys, values, mask, scale=self.scale)
        x = x + self.out(attended.reshape(queries.shape).transpose(1, 2).flatten(2))
        normed = self.last_norm(x)
        return x + self.down(self.activation(self.gate(normed)) * self.up(normed))


def _linear(layer: Any) -> Any:
    if type(layer) is not nn.Linear:  # it has LoRA
        return layer
    weight, bias = layer.weight, layer.bias
    return lambda x: F.linear(x, weight, bias)


def _norm(layer: Any) -> Any:
    if layer is None:
        return lambda x: x
    weight, eps = layer.weight, layer.variance_epsilon
    return lambda x: F.rms_norm(x, weight.shape, weight, eps)


def start_decoding(lm: Any, visible: Tensor, capacity: int) -> Decoding:
    """`capacity` is the most positions that a row will have, with its padding."""
    shape = lm.config
    is_plain = shape.model_type in LLAMA_KIN and shape.rope_parameters["rope_type"] in STATIC_ROPES
    if is_plain and capacity <= (getattr(shape, "sliding_window", None) or capacity):
        return LlamaDecoding(lm, visible, capacity)
    return Decoding(lm, visible)
