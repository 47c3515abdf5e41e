"""Load from a hub id or a folder through transformers, running none of its code."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from TTS.errors import InputError

ORIGIN_FILE = "origin.json"  # in a run, beside a base model's description: what that was made from


def from_hub(loader: Any, name: str, field: str, **arguments: Any) -> Any:
    """`loader.from_pretrained`, with an error that names the config's `field`."""
    from safetensors import SafetensorError

    try:
        return loader.from_pretrained(os.path.expanduser(name), trust_remote_code=False, **arguments)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise InputError(
            f"{field}: can't load {name}. Check the folder; or the hub id, the network and `hf auth login`. ({cause})"
        ) from error


def pretrained_model(loader: Any, name: str, field: str, may_lack: Sequence[str] = (), **arguments: Any) -> Any:
    """All of a model's weights, in float32. transformers alone would fill missing ones at random.

    The keys that end as one of `may_lack` can be missing. They are listed in the model's `lacked`.
    """
    from transformers.utils import logging

    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # its report on the weights is acted on below
    try:
        model, report = from_hub(loader, name, field, dtype=torch.float32, output_loading_info=True, **arguments)
    finally:
        logging.set_verbosity(verbosity)
    model.lacked = sorted(report["missing_keys"])
    if missing := [key for key in model.lacked if not key.endswith(tuple(may_lack))]:
        raise InputError(f"{field}: {name} lacks {len(missing)} weights, such as {missing[0]}. Give a whole model.")
    return model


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
