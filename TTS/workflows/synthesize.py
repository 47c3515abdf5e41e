"""From a text file to a wav file, a sentence at a time, so that a book needs no more memory than a page."""

import logging
import re
import shutil
import sys
import tempfile
import time
import wave
from pathlib import Path
from typing import Any

import numpy as np

from TTS.data import Problem
from TTS.data.lines import read_lines
from TTS.errors import DataError, InputError, RunError
from TTS.utils.atomic import atomic_write

logger = logging.getLogger(__name__)

MAX_WAV_SAMPLES = 2**31 - 100  # its header counts bytes in 32 bits
PROGRESS_EVERY_S = 30
_NOT_PLAIN = (b"%PDF", b"PK\x03\x04", b"{\\rtf", b"\xd0\xcf\x11\xe0", b"RIFF", b"<!DOCTYPE", b"<!doctype", b"<html")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")  # in text that is piped from another program


def read_text(name: str) -> str:
    """A plain text file in any encoding that tables may have, or standard input for `-`."""
    if name != "-" and Path(name).expanduser().is_file():
        return _read_plain(Path(name).expanduser(), name)
    with tempfile.TemporaryDirectory() as folder:  # a pipe can't be read twice
        copy = Path(folder, "text")
        try:
            with open(copy, "wb") as file:
                if name == "-":
                    shutil.copyfileobj(sys.stdin.buffer, file)
                else:
                    file.write(Path(name).expanduser().read_bytes())
        except OSError as error:
            raise InputError(
                f"--text-file: {name} can't be read ({error.strerror}). Give a plain text file."
            ) from error
        return _read_plain(copy, "standard input" if name == "-" else name)


def _read_plain(path: Path, name: str) -> str:
    problems: list[Problem] = []
    fix = "Save it as plain text in UTF-8."
    try:
        with open(path, "rb") as file:
            if file.read(16).startswith(_NOT_PLAIN):
                raise InputError(f"--text-file: {name} is not plain text. {fix}")
        text = _COLOUR.sub("", "\n".join(line for _, line in read_lines(path, problems)))
    except OSError as error:
        raise InputError(f"--text-file: {name} can't be read ({error.strerror}). Check its permissions.") from error
    except DataError as error:  # its advice is about tables
        cause = str(error).replace(str(path), name, 1).rpartition(". ")[0]
        raise InputError(f"--text-file: {cause}. {fix[:-1]}, with line breaks.") from error
    for problem in problems:
        logger.warning("%s:%d: %s", name, problem.line, problem.message)
    if not text.strip():
        raise InputError(f"--text-file: {name} is empty, so there is nothing to say.")
    return text


def speak_into(out: str, path: str, text: str, judge: str | None, options: dict[str, Any]) -> None:
    """`options` are those of `Voice.stream`. `best_of` without a `judge` takes the voice's own."""
    from TTS.tts.models.base import Voice
    from TTS.workflows.judge import load_judges
    from TTS.workflows.load import load

    voice = load(path)
    if not isinstance(voice, Voice):
        raise InputError(f"{path}: a {voice.config.model} model can't speak. Give a text-to-speech run.")
    if judge is not None or options.get("best_of", 1) > 1:
        (options["judge"],) = load_judges(voice, [] if judge is None else [judge]).values()
    sentences, rate = voice.stream(text, **options), voice.codec.sample_rate
    count, samples, faulty, rest, told_at = 0, 0, [], "", time.monotonic()
    with atomic_write(out, sync=False) as file, wave.open(file, "wb") as sound:
        sound.setparams((1, 2, rate, 0, "NONE", ""))
        for speech in sentences:
            if samples + len(speech.wave) > MAX_WAV_SAMPLES:
                rest = speech.text
                break
            if not np.isfinite(speech.wave).all():
                raise RunError(f"The audio of {speech.text[:80]!r} has NaN values. The voice's codec is damaged.")
            sound.writeframesraw(np.rint(speech.wave * 32768).clip(-32768, 32767).astype(np.int16).tobytes())
            faulty += [_clock(samples / rate)] * bool(speech.problems)
            count, samples = count + 1, samples + len(speech.wave)
            if time.monotonic() - told_at > PROGRESS_EVERY_S:
                logger.info("Spoke %d sentences so far, lasting %s.", count, _clock(samples / rate))
                told_at = time.monotonic()
    if faulty and count > 1:
        logger.warning(
            "%d of %d sentences have no sound take. They start at %s.", len(faulty), count, ", ".join(faulty)
        )
    if rest:
        raise RunError(f"{out}: a wav file holds no more. Speak the rest into another, from {rest[:80]!r} on.")


def _clock(seconds: float) -> str:
    return f"{int(seconds // 3600)}:{int(seconds // 60 % 60):02}:{int(seconds % 60):02}"
