"""From a user's text to an ARPA file."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from TTS.data.documents import find_inputs, is_speech, read_documents, read_speech, report_problems
from TTS.errors import InputError
from TTS.text import clean_text, plain_words
from TTS.text.kneser_ney import estimate
from TTS.text.sentences import split_sentences

logger = logging.getLogger(__name__)


def build_ngram(inputs: Sequence[str], out: str, order: int, language: str = "") -> None:
    paths, out = find_inputs(inputs), os.path.expanduser(out)
    if Path(os.path.abspath(out)) in paths:
        raise InputError(f"--out: {out} is one of the inputs. Choose another name.")
    sentences = (sentence for path in paths for sentence in _sentences(path))
    ngram = estimate((plain_words(clean_text(sentence, None, language)) for sentence in sentences), order)
    ngram.save(out)
    logger.info("Built a %d-gram model: %d words, %d n-grams.", ngram.order, len(ngram.words), len(ngram.probabilities))


def _sentences(path: Path) -> Iterator[str]:
    """A dataset's folder gives its training split alone, so that its test set can still be scored."""
    if path.is_dir():
        corpus = read_speech(path)
        report_problems(path, corpus.problems, len(corpus.train))
        return (sample.text for sample in corpus.train)
    documents = read_documents(path)
    return documents if is_speech(path) else (sentence for text in documents for sentence in split_sentences(text))
