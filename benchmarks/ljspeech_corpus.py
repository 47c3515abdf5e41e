"""Have Piper read LJSpeech's texts: a synthetic corpus on which to prove that the LJSpeech recipe learns to read.

    python benchmarks/ljspeech_corpus.py LJSpeech-1.1/metadata_all.csv OUT

writes OUT/train, OUT/dev (to choose settings on) and OUT/test (for the final figure). No text is in two of them.
"""

import argparse
import random
from pathlib import Path

import soundfile

from TTS.cli import guarded
from TTS.text import plain_words
from TTS.workflows.demo_corpus import read_aloud

HELD_OUT = {"test": 100, "dev": 30}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("metadata", type=Path, help="LJSpeech's table of all 13,100 texts")
    parser.add_argument("out", type=Path)
    parser.add_argument("--clips", type=int, default=2150, help="training clips; 550 make about an hour")
    args = parser.parse_args()

    rows = [line.split("|") for line in args.metadata.read_text(encoding="utf-8").splitlines()]
    distinct = list({plain_words(spoken): (name, spoken) for name, _, spoken in rows}.values())
    random.Random(0).shuffle(distinct)
    for split, count in (HELD_OUT | {"train": args.clips}).items():
        texts, distinct = dict(distinct[:count]), distinct[count:]
        folder = read_aloud(texts, args.out / split)
        seconds = sum(soundfile.info(folder / "wavs" / f"{name}.wav").duration for name in texts)
        print(f"{folder}: {len(texts)} clips, {seconds / 3600:.2f} hours")
    return 0


if __name__ == "__main__":
    raise SystemExit(guarded(main))
