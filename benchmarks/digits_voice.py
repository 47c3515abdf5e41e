"""Have a voice say digit strings that it never saw, beside Piper's readings of them, and let two judges listen.

python benchmarks/digits_voice.py OUT              # first trains the demo's voice, longer and over a finer codec
python benchmarks/digits_voice.py OUT --voice RUN
"""

import argparse
from pathlib import Path

from TTS.api import train
from TTS.cli import guarded
from TTS.cli import main as lyre
from TTS.config import load_config
from TTS.workflows.demo_corpus import corpus_texts, digit_strings, make_corpus, read_aloud

RECIPE = Path(__file__).parents[1] / "recipes/demo/token_tts.json"
FINER = {"audio.num_mels": 80, "audio.win_length": 640, "num_codebooks": 8, "max_steps": 1000}
# With ten words to learn, it can be shown its past and sample its codes, which gives it a pitch.
FINER |= {"frame_dropout": 0.15, "temperature": 0.5, "speed": 0.86, "run_eval_steps": 1000}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--voice", help="a trained run")
    parser.add_argument("--strings", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1, help="chooses the strings; try settings on others than 1")
    parser.add_argument("--no-whisper", action="store_true", help="listen with wav2vec2 alone")
    args = parser.parse_args()

    overrides = [f"--coqpit.{name}={value}" for name, value in (FINER | {"output_path": args.out}).items()]
    voice = args.voice or train(load_config(RECIPE, overrides), make_corpus())
    texts = digit_strings(args.strings, args.seed, lengths=(3, 4, 5, 6), avoid=corpus_texts())
    data = read_aloud({text.replace(" ", "_"): text for text in texts}, args.out / f"strings-{args.seed}")
    command = ["evaluate", str(voice), str(data)]
    failed = lyre([*command, "--judge=facebook/wav2vec2-base-960h"])
    return failed or (0 if args.no_whisper else lyre([*command, "--judge=openai/whisper-base", "--no-floors"]))


if __name__ == "__main__":
    raise SystemExit(guarded(main))
