"""From long recordings, with or without their text, to a dataset in LJSpeech's layout."""

from TTS.workflows.prepare.job import Settings, prepare

__all__ = ["Settings", "prepare"]
