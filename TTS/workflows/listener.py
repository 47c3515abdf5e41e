"""The recogniser that a job borrows to hear its audio: for `check --listen`, for `prepare`, and as a voice's judge."""

import os

from TTS.errors import InputError
from TTS.modeling.identity import model_identity
from TTS.stt.models import Recognizer
from TTS.text.cleaners import is_english
from TTS.workflows import load

WAV2VEC2 = "facebook/wav2vec2-base-960h"


def load_listener(name: str | os.PathLike[str], language: str | None, device: str | None = None) -> Recognizer:
    if name == WAV2VEC2:  # its files don't say so, and numbers are spelled out only for English
        if language and not is_english(language):
            raise InputError(f"{name} only knows English. Give a model for {language}.")
        language = "en"
    model = load.load_recognizer(name, device)
    if language:
        model.set_decoder(language="en" if is_english(language) else language)
    return model


def listener_key(name: str, model: Recognizer) -> list[object]:
    """What saved output depends on."""
    return [model_identity(name), model.config.inference_language]
