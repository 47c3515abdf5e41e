"""Lyre trains speech-to-text models and token-based voices from JSON configs. Start at `TTS.api`."""

__all__ = ["__version__"]

__version__ = "0.1.0"  # the one source: pyproject.toml reads it
