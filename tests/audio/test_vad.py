import numpy as np
import pytest
import torch

from TTS.audio import vad
from TTS.audio.io import read_audio
from TTS.audio.loudness import CEILING, at_loudness


@pytest.mark.parametrize("gain", [1, 0.01])
def test_speech_is_told_from_a_chord_and_from_noise_at_any_level(real_data, gain):
    speech, _ = read_audio(real_data / "LJSpeech-1.1/wavs/LJ001-0002.wav", vad.RATE)
    chord = 0.1 * np.sin(2 * np.pi * np.outer([220, 277, 330], np.arange(3 * vad.RATE)) / vad.RATE).sum(axis=0)
    noise = np.random.default_rng(0).normal(0, 0.003, 37 * vad.RATE)  # the speech lies in the second lane
    wave, threads = (
        (gain * np.concatenate([chord, noise, speech, noise[: vad.RATE]])).astype(np.float32),
        torch.get_num_threads(),
    )
    times_s = np.flatnonzero(vad.find_speech(np.array_split(wave, 7))) / 100
    times_s = times_s[times_s > 1]  # Silero takes a moment to tell that a sudden sound is no voice
    assert 39.9 < times_s[0] < 40.15 and 41.6 < times_s[-1] < 42 and len(times_s) > 120
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize(("level", "seconds"), [(0.9, 2), (1e-4, 2), (0.1, 0.2)])
def test_loudness_is_that_of_the_standard(level, seconds):
    # BS.1770: a sine of 1 kHz at full scale measures -3.01 LUFS.
    wave = level * np.sin(2 * np.pi * 1000 * np.arange(int(seconds * 16000)) / 16000)
    assert 20 * np.log10(np.abs(at_loudness(wave, 16000, -23)).max()) == pytest.approx(-20, abs=0.3)


def test_a_peak_is_never_clipped_and_silence_stays():
    wave = 0.001 * np.sin(np.arange(16000))
    wave[100] = 0.5
    assert np.abs(at_loudness(wave, 16000, -10)).max() == pytest.approx(CEILING)
    assert not at_loudness(np.zeros(16000), 16000, -23).any()
