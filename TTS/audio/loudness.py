"""Loudness as listeners perceive it (ITU-R BS.1770)."""

import numpy as np

CEILING = 10 ** (-1 / 20)
_BLOCK_S = 0.4  # the least that the standard measures
_FULL = 0.5


def at_loudness(wave: np.ndarray, rate: int, target_lufs: float) -> np.ndarray:
    """`wave` with one gain throughout. It stays under the target where its peak would pass `CEILING`."""
    import pyloudnorm

    wave = wave - wave.mean()
    if not (peak := np.abs(wave).max()):
        return wave
    wave = wave * (_FULL / peak)  # the standard takes all under -70 LUFS for silence
    measured = np.resize(wave, max(len(wave), int(_BLOCK_S * rate) + 1))
    gain = 10 ** ((target_lufs - pyloudnorm.Meter(rate).integrated_loudness(measured)) / 20)
    return (wave * min(gain, CEILING / _FULL)).astype(np.float32)
