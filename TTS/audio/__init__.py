"""Read, write and resample audio; turn it into features and back; augment it."""

from TTS.audio.io import read_audio, resample, write_wav

__all__ = ["read_audio", "resample", "write_wav"]
