"""Which position of a text each frame belongs to, when the text is read in order."""

from collections.abc import Sequence

import torch
from torch import Tensor


@torch.no_grad()
def monotonic_path(scores: Tensor, frames: Tensor, positions: Tensor, costs: Sequence[float]) -> Tensor:
    """Viterbi over `scores`, [batch, frames, positions], from each row's first position to its last.

    From one frame to the next, the path moves on by k positions for `costs[k]`; a row must have frames enough for that.
    Returns [batch, frames], where the frames of padding hold the last position. It never waits for the device.
    """
    (batch, length, size), reach = scores.shape, len(costs) - 1
    best = scores.new_full((length, batch, reach + size), -torch.inf)  # the margin stands before the first position
    best[0, :, reach].zero_()
    prices = torch.stack([scores.new_full((1, 1), cost) for cost in reversed(costs)])
    sources = best.unfold(2, size, 1).transpose(1, 2)  # [frames, moves from the longest to none, batch, positions]
    for before, now, score in zip(sources[:-1], best[1:, :, reach:], scores.unbind(1)[1:], strict=True):
        torch.add((before - prices).amax(0), score, out=now)

    path, moves = [positions[:, None] - 1], torch.arange(reach + 1, device=scores.device)
    backwards, prices = reach - moves, prices.flatten().flip(0)
    is_real = torch.arange(1, length, device=scores.device)[:, None, None] < frames[:, None]
    for before, counts in zip(best.unbind()[-2::-1], is_real.unbind()[::-1], strict=True):
        move = (before.gather(1, path[-1] + backwards) - prices).argmax(1, keepdim=True)
        path.append((path[-1] - move * counts).clamp_(min=0))
    return torch.cat(path[::-1], dim=1)
