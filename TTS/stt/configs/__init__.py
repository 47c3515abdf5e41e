"""Configs of the speech-to-text models."""

from TTS.stt.configs.base import BaseSTTConfig, CTCConfig
from TTS.stt.configs.conformer_ctc import ConformerCTCConfig
from TTS.stt.configs.deep_speech import DeepSpeechConfig
from TTS.stt.configs.pretrained import HFCTCConfig, WhisperConfig

__all__ = ["BaseSTTConfig", "CTCConfig", "ConformerCTCConfig", "DeepSpeechConfig", "HFCTCConfig", "WhisperConfig"]
