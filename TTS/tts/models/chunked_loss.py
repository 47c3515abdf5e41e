"""Cross-entropy over a large vocabulary, a few positions at a time, so that the whole logits never exist."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

# Fewer rows make the products slow, since each chunk reads every weight. 512 of 115,000 logits take 235 MB.
CHUNK_ROWS = {"cpu": 512, "cuda": 2048}


def chunked_cross_entropy(
    states: Tensor, heads: Sequence[nn.Linear], targets: Tensor, scale: float = 1.0, cap: float | None = None
) -> Tensor:
    """The mean loss of `states`, [count, width], whose logits are the outputs of `heads` side by side.

    Logits are multiplied by `scale`, and then squashed by a tanh to within `cap`.
    """
    weights = [tensor for head in heads for tensor in (head.weight, head.bias)]
    return _Chunked.apply(targets, scale, cap, torch.is_grad_enabled(), states, *weights) / len(targets)


class _Chunked(torch.autograd.Function):
    """Each chunk's gradients are worked out while its logits are at hand, so nothing is computed twice."""

    @staticmethod
    def forward(ctx: Any, targets: Tensor, scale: float, cap: float | None, learns: bool, *inputs: Any) -> Tensor:
        states, device = inputs[0], inputs[0].device.type
        mixed = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        dtype = torch.get_autocast_dtype(device) if mixed else states.dtype
        gradients = [
            torch.zeros_like(tensor) if learns and needed else None
            for tensor, needed in zip(inputs, ctx.needs_input_grad[4:], strict=True)
        ]
        weights, biases = [weight.to(dtype) for weight in inputs[1::2]], inputs[2::2]
        sizes, rows = [len(weight) for weight in weights], CHUNK_ROWS.get(device, CHUNK_ROWS["cpu"])
        room = states.new_empty(min(rows, len(states)), sum(sizes), dtype=dtype)
        total = states.new_zeros((), dtype=torch.float32)
        for first in range(0, len(states), rows):
            chunk = states[first : first + rows].to(dtype)
            logits = room[: len(chunk)]
            for part, weight, bias in zip(logits.split(sizes, 1), weights, biases, strict=True):
                torch.mm(chunk, weight.T, out=part)
                if bias is not None:
                    part += bias
            loss, slopes = _loss_and_slopes(logits.float(), targets[first : first + rows, None], scale, cap)
            total += loss
            for index, part in enumerate(slopes.to(dtype).split(sizes, 1)):
                of_states, of_weight, of_bias = gradients[0], gradients[1 + 2 * index], gradients[2 + 2 * index]
                if of_states is not None:
                    _add_product(of_states[first : first + rows], part, weights[index])
                if of_weight is not None:  # as a mean: in fp16 the sum could overflow, and no loss scale reaches here
                    _add_product(of_weight, part.T, chunk / rows, rows)
                if of_bias is not None:
                    of_bias += part.sum(0, dtype=of_bias.dtype)
        ctx.gradients = gradients
        return total

    @staticmethod
    def backward(ctx: Any, factor: Tensor) -> tuple[Tensor | None, ...]:
        gradients = ctx.gradients
        del ctx.gradients  # they are scaled in place, so a second pass must fail
        return None, None, None, None, *(None if part is None else part.mul_(factor) for part in gradients)


def _loss_and_slopes(logits: Tensor, targets: Tensor, scale: float, cap: float | None) -> tuple[Tensor, Tensor]:
    """The summed loss, and its derivative by each logit, which takes the logits' memory."""
    if scale != 1:
        logits *= scale
    squashed = (logits / cap).tanh_() if cap else None
    if squashed is not None:
        torch.mul(squashed, cap or 1, out=logits)
    logits -= logits.amax(1, keepdim=True)
    chosen, sums = logits.gather(1, targets), logits.exp_().sum(1, keepdim=True)
    slopes = logits.mul_(scale / sums).scatter_add_(1, targets, torch.full_like(sums, -scale))
    if squashed is not None:
        slopes *= 1 - squashed.square_()
    return (sums.log() - chosen).sum(), slopes


def _add_product(total: Tensor, left: Tensor, right: Tensor, factor: int = 1) -> None:
    if total.dtype == left.dtype:
        total.addmm_(left, right, alpha=factor)
    else:  # the sum over chunks stays in float32
        total.add_(left @ right, alpha=factor)
