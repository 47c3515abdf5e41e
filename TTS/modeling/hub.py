"""Where a base model and its files lie."""

import json
import os
from pathlib import Path

from TTS.errors import InputError

ORIGIN_FILE = "origin.json"  # in a run, beside a base model's description: what that was made from


def has_file(name: str, file: str) -> bool:
    """Whether a hub model or folder, whose config has loaded, has that file too."""
    from transformers.utils import cached_file

    try:
        return cached_file(os.path.expanduser(name), file, _raise_exceptions_for_missing_entries=False) is not None
    except OSError as error:
        raise InputError(f"{name}: can't fetch {file}. Check the network, and try again.") from error


def base_folder(name: str) -> str:
    """Where a base model lies, for a run's `ORIGIN_FILE`; nothing for a hub id."""
    folder = Path(name).expanduser()
    return str(folder.absolute()) if folder.is_dir() else ""


def locate_base(name: str, described: Path) -> str:
    """`name`; but a relative folder is also looked for where it lay when the run began."""
    record = described / ORIGIN_FILE
    folder = json.loads(record.read_bytes())["base_folder"] if record.is_file() else ""
    return folder if os.path.isdir(folder) else name
