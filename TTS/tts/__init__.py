"""Text to speech, through codec tokens."""

from TTS.tts.sampling import Sampling
from TTS.tts.takes import Prompt, Speech, Take

__all__ = ["Prompt", "Sampling", "Speech", "Take"]
