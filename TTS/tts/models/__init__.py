"""Text-to-speech models. A new one subclasses `Voice`."""

from TTS.tts.models.base import Voice

__all__ = ["Voice"]
