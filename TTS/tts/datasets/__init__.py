"""From samples or token manifests to batches of text bytes and codec tokens."""

from TTS.tts.datasets.examples import TokenExamples
from TTS.tts.datasets.manifest import TokenTTSDataset, build_dataloader, collate_fn

__all__ = ["TokenExamples", "TokenTTSDataset", "build_dataloader", "collate_fn"]
