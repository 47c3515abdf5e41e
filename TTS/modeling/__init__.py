"""What both kinds of model share: the base class, blocks and error rates."""

from TTS.modeling.base import SpeechModel
from TTS.modeling.sizing import Facts

__all__ = ["Facts", "SpeechModel"]
