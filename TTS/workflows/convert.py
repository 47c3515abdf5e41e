"""`lyre convert`: any layout that Lyre reads, as one JSON Lines manifest."""

import gzip
import logging
import os
from contextlib import nullcontext

from TTS.data.load import check_data, first_causes, json_line, require_not_data, skipped
from TTS.errors import DataError
from TTS.utils.atomic import atomic_write

logger = logging.getLogger(__name__)


def convert(data: str | os.PathLike[str], out: str | os.PathLike[str], split: str | None = None) -> int:
    """Write the usable samples of `data`, or of one split of it, in source order. Returns how many."""
    corpus = check_data(data)
    splits = {"train": corpus.train, "eval": corpus.eval, "test": corpus.test}
    filled = [name for name in splits if splits[name]]
    samples = corpus.samples if split is None else splits[split]
    errors = skipped(corpus)
    if not filled:
        raise DataError(f"{data}: no sample is usable. {first_causes(errors)}")
    if not samples:
        raise DataError(f"{data}: has no usable {split} split. Pass --split {' or '.join(filled)}.")
    if any(not sample.audio_file for sample in samples):
        raise DataError(f"{data}: holds codec tokens, not audio. Convert the dataset that they were encoded from.")
    require_not_data(corpus, out, "--out")

    packed = os.fspath(out).endswith(".gz")
    with atomic_write(out) as raw, gzip.GzipFile("", "wb", 6, raw, 0) if packed else nullcontext(raw) as file:
        file.writelines(json_line(sample.as_row()) for sample in samples)
    if errors:
        logger.warning("Skipped %s of the samples. %s", f"{len(errors):,}", first_causes(errors))
    if split is None and len(filled) > 1:
        logger.warning("%s mixes the %s splits. To keep them apart, pass --split.", out, " and ".join(filled))
    return len(samples)
