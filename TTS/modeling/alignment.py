"""Which position of a text each frame belongs to, when the text is read in order."""

from collections.abc import Sequence

import numpy as np


def monotonic_path(scores: np.ndarray, frames: np.ndarray, positions: np.ndarray, costs: Sequence[float]) -> np.ndarray:
    """Viterbi over `scores`, [batch, frames, positions], from each row's first position to its last.

    From one frame to the next, the path moves on by k positions for `costs[k]`; a row must have frames enough for that.
    Returns [batch, frames], where the frames of padding hold the last position.
    """
    batch, length, size = scores.shape
    reach, rows = len(costs) - 1, np.arange(batch)
    best = np.full((length, batch, reach + size), -np.inf, np.float32)  # the margin stands before the first position
    best[0, :, reach] = 0
    for frame in range(1, length):
        before, now = best[frame - 1], best[frame, :, reach:]
        np.subtract(before[:, reach:], costs[0], out=now)
        for move in range(1, reach + 1):
            np.maximum(now, before[:, reach - move : -move] - costs[move], out=now)
        now += scores[:, frame]
    path, moves, prices = np.empty((batch, length), np.int64), np.arange(reach + 1), np.float32(costs)  # type: ignore[arg-type]
    path[:, -1] = positions - 1
    for frame in range(length - 1, 0, -1):
        came_from = best[frame - 1, rows[:, None], path[:, frame, None] + reach - moves] - prices
        path[:, frame - 1] = np.maximum(0, path[:, frame] - came_from.argmax(axis=1) * (frame < frames))
    return path
