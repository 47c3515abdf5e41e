"""Speech to text."""

from TTS.stt.transcript import Transcript, Word

__all__ = ["Transcript", "Word"]
