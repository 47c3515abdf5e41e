"""Speech-to-text models. A new CTC model subclasses `CTCModel`."""

from TTS.stt.models.base import Recognizer
from TTS.stt.models.from_scratch import CTCModel

__all__ = ["CTCModel", "Recognizer"]
