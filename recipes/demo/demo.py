"""Lyre from end to end, with no corpus: train a recogniser and a voice, and let the one listen to the other."""

import argparse
import sys
import time
from pathlib import Path

from TTS.api import load, train
from TTS.cli import guarded, parse
from TTS.config import load_config
from TTS.modeling.error_rates import error_rates
from TTS.workflows.demo_corpus import CORPUS_CLIPS, corpus_texts, digit_strings, make_corpus

UNSEEN_STRINGS = 30


def demo(clips: int, seed: int, overrides: list[str]) -> int:
    started = time.monotonic()
    data = make_corpus(clips)
    configs = [
        load_config(Path(__file__).with_name(f"{name}.json"), overrides) for name in ("conformer_ctc", "token_tts")
    ]
    runs = [train(config, data) for config in configs]
    recognizer, voice = (load(run) for run in runs)

    texts = digit_strings(UNSEEN_STRINGS, seed, lengths=(3, 4, 5, 6), avoid=corpus_texts(clips))
    takes = [voice.synthesize(text, seed=seed if voice.config.temperature else None) for text in texts]
    heard = [recognizer.transcribe(take.wave, take.sample_rate) for take in takes]
    wav = runs[1] / "demo.wav"
    takes[0].save(wav)
    rates = error_rates(texts, heard)

    print(f"\nBoth models learned from {clips} clips of synthetic speech, by the Piper voice en_US-ljspeech-medium.")
    print(f"The new voice says a string that it never saw:  {texts[0]}")
    print(f"The new recogniser hears:                       {heard[0]}")
    print(f"WER on {len(texts)} unseen strings: {rates.wer:.1%} ({rates.word_errors} errors in {rates.words} words)")
    print(f"Took {(time.monotonic() - started) / 60:.1f} minutes.")
    print(f"Listen:  {wav}")
    print(f"Curves:  {Path(sys.executable).with_name('tensorboard')} --logdir {runs[1].parent}")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="--coqpit.FIELD VALUE overrides both configs.")
    parser.add_argument("--clips", type=int, default=CORPUS_CLIPS, help="the size of the corpus")
    parser.add_argument("--seed", type=int, default=1, help="chooses the unseen strings and their takes")
    parser.set_defaults(overrides=[])
    args = parse(parser, None)
    sys.exit(guarded(lambda: demo(args.clips, args.seed, args.overrides)))
