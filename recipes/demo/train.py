"""Train on digit strings that a synthetic voice reads. Without --data, Piper speaks them into the cache."""

import sys
from pathlib import Path

from TTS.api import demo_corpus
from TTS.cli.recipe import run_recipe

if __name__ == "__main__":
    sys.exit(run_recipe(Path(__file__).with_name("token_tts.json"), demo_corpus))
