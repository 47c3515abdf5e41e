"""`lyre evaluate`"""

import argparse
import dataclasses
import json

from TTS.cli.decoder import MODEL_HELP, add_decoder_arguments, decoder_settings

HELP = "Measure a speech-to-text model's word and character error rates."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument(
        "data",
        metavar="DATA",
        nargs="?",
        help="a folder or manifest: its test split, else its eval split, else all of it (default: the run's own)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with the rates as fractions")
    parser.add_argument("--worst", type=int, metavar="N", help="how many of the worst clips to show (default: 5)")
    add_decoder_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from TTS.workflows.evaluate import evaluate
    from TTS.workflows.load import load_recognizer
    from TTS.workflows.score import WORST_CLIPS, as_text

    model = load_recognizer(args.model)
    model.set_decoder(**decoder_settings(args))
    score = evaluate(model, args.model, args.data, WORST_CLIPS if args.worst is None else args.worst)
    print(json.dumps(dataclasses.asdict(score)) if args.json else as_text(score))
    return 0
