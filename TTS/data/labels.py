"""Whether a dataset's transcripts were written by a model. `lyre prepare` notes that beside its table."""

import json
from collections.abc import Iterable
from pathlib import Path

from TTS.data.sample import Sample

RECORD_FILE = "prepare.json"
MODEL_LABELLED = "model-labelled"


def noted_model(folder: Path) -> str:
    """The model that wrote the transcripts in `folder`, or nothing if none is known to have."""
    try:
        record = json.loads((folder / RECORD_FILE).read_bytes())
        return str(record["model"]) if record["labels"] == MODEL_LABELLED else ""
    except (OSError, ValueError, LookupError, TypeError):  # no such file, or another program's
        return ""


def labelling_models(samples: Iterable[Sample]) -> list[str]:
    return sorted({sample.model_labelled_by for sample in samples} - {""})


def labelled_note(models: list[str]) -> str:
    """How every report words it. Nothing if there are no `models`."""
    return f"{MODEL_LABELLED} by {', '.join(models)}" if models else ""
