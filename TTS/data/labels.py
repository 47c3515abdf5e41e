"""Whether a dataset's transcripts were written by a model. `lyre prepare` notes that beside its table."""

import json
from pathlib import Path

RECORD_FILE = "prepare.json"
MODEL_LABELLED = "model-labelled"


def labelling_model(folder: str) -> str:
    """The model that wrote the transcripts in `folder`, or nothing if none is known to have."""
    try:
        record = json.loads(Path(folder, RECORD_FILE).read_bytes())
        return str(record["model"]) if record["labels"] == MODEL_LABELLED else ""
    except (OSError, ValueError, LookupError, TypeError):  # no such file, or another program's
        return ""
