"""From a user's text to an ARPA file."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from TTS.data.documents import find_inputs, is_speech, read_documents, read_speech, report_problems
from TTS.errors import InputError
from TTS.text.characters import TERMINAL_CODE
from TTS.text.cleaners import comparable
from TTS.text.kneser_ney import estimate
from TTS.text.sentences import split_sentences

logger = logging.getLogger(__name__)

MAX_WRAPPED_LINES = 100
_MARKUP = re.compile(f"</?s>|<unk>|{TERMINAL_CODE}", re.IGNORECASE)
_STOP = re.compile(r"[.?!。？！।][\"'”’)]?(\s|$)")


def build_ngram(inputs: Sequence[str], out: str, order: int, language: str = "") -> None:
    if not out.lower().endswith((".arpa", ".arpa.gz")):  # so a slip can't replace a text or a table
        raise InputError(f"--out: {out} would hold an ARPA file. End its name in .arpa or .arpa.gz.")
    paths, out = find_inputs(inputs), os.path.expanduser(out)
    sentences = (sentence for path in paths for sentence in _sentences(path))
    ngram = estimate((comparable(sentence, None, language) for sentence in sentences), order)
    ngram.save(out)
    logger.info("Built a %d-gram model: %d words, %d n-grams.", ngram.order, len(ngram.words), len(ngram.probabilities))


def _sentences(path: Path) -> Iterator[str]:
    """A dataset's folder gives its training split alone, so that its test set can still be scored."""
    if path.is_dir():
        corpus = read_speech(path)
        report_problems(path, corpus.problems, len(corpus.train))
        return (sample.text for sample in corpus.train)
    documents = (_MARKUP.sub(" ", text) for text in read_documents(path))
    if is_speech(path):
        return documents
    return (sentence for text in _unwrapped(documents) for sentence in split_sentences(text))


def _unwrapped(lines: Iterator[str]) -> Iterator[str]:
    """In prose, a line with no stop at its end goes on in the next. In text with no stops, each line is a sentence."""
    first, held = list(islice(lines, 200)), list[str]()
    is_prose = sum(bool(_STOP.search(line)) for line in first) > len(first) / 10
    for line in chain(first, lines):
        held.append(line.strip())
        if not is_prose or _STOP.search(held[-1][-2:]) or len(held) >= MAX_WRAPPED_LINES:
            yield " ".join(held)
            held = []
    yield " ".join(held)
