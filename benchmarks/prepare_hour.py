"""Peak memory and time of `lyre prepare` on an hour of audio.

    python benchmarks/prepare_hour.py DATA WORK [--model MODEL] [--book TEXT] [--no-text]

DATA's clips are joined into one recording at 44.1 kHz, and start over if they are too few. --book puts another text
around theirs, half before and half after, as when one chapter is aligned with a whole book.
"""

import argparse
from itertools import cycle
from pathlib import Path

import numpy as np
from prepare_accuracy import join, run_prepare, spoken

from TTS.audio.io import read_audio
from TTS.data.load import check_data

RATE = 44100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--model", help="default: that of `lyre prepare`")
    parser.add_argument("--book", type=Path)
    parser.add_argument("--no-text", action="store_true")
    parser.add_argument("--minutes", type=float, default=60)
    args = parser.parse_args()

    samples, total_s = [], 0.0
    for sample in cycle(check_data(args.data).samples):
        samples.append(sample)
        if (total_s := total_s + sample.duration_s + 0.6) > 60 * args.minutes:
            break
    args.work.mkdir(parents=True, exist_ok=True)
    audio, script = args.work / "joined.wav", args.work / "script.txt"
    waves = (read_audio(s.audio_file, RATE, offset_s=s.offset_s, duration_s=s.segment_s)[0] for s in samples)
    starts_s = np.array(join(waves, audio, RATE))
    book = args.book.read_text(encoding="utf-8").splitlines() if args.book else []
    text = "\n\n".join([*book[: len(book) // 2], *(sample.text for sample in samples), *book[len(book) // 2 :]])
    script.write_text(text, encoding="utf-8")
    print(f"{starts_s[-1] / 60:.1f} min of audio, and {len(text.split()):,} words of text", flush=True)

    options = ["--model", args.model] * bool(args.model) + ["--text", script] * (not args.no_text)
    clips = run_prepare(args.work / "out", audio, *options)
    middles_s, exact = starts_s + [sample.duration_s / 2 for sample in samples], 0
    for clip in clips:
        within = samples[slice(*np.searchsorted(middles_s, [clip["start_s"], clip["end_s"]]))]
        exact += spoken(clip["text"]) == spoken(" ".join(sample.text for sample in within))
    print(f"{exact} of {len(clips)} clips have just the texts of the originals in them; others may be parts of one")


if __name__ == "__main__":
    main()
