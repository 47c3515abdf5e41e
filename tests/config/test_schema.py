import dataclasses
import json
from urllib.parse import urlparse
from urllib.request import url2pathname

import jsonschema
import pytest
from trainer import TrainerConfig

from tests.config.generate import COMMAND, GENERATED, ROOT, own_models
from TTS.cli import main
from TTS.config import BaseTrainingConfig, config_from_dict, load_config, save_config
from TTS.config.loading import SCHEMA_FILE
from TTS.config.syntax import read_json
from TTS.errors import ConfigError

SCHEMA = json.loads(SCHEMA_FILE.read_bytes())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)


@pytest.mark.parametrize("name", GENERATED)
def test_the_generated_files_are_current(name):
    is_current = (ROOT / name).read_text(encoding="utf-8") == GENERATED[name]()
    assert is_current, f"{name} is out of date. Run `{COMMAND}`."


def test_every_field_of_the_trainer_package_is_restated():
    """One that a new release of it adds would be accepted, and ignored."""
    assert {field.name for field in dataclasses.fields(TrainerConfig)} <= BaseTrainingConfig.__annotations__.keys()


def test_recipes_and_saved_configs_are_valid(tmp_path):
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    for model in own_models():
        save_config(config_from_dict({"model": model}), tmp_path / f"{model}.json")
    for folder, pattern in ((ROOT, "recipes/*/*.json"), (ROOT, "tests/stored/*/runs/*/config.json"), (tmp_path, "*")):
        files = list(folder.glob(pattern))
        assert len(files) >= 6
        for file in files:
            assert [error.message for error in VALIDATOR.iter_errors(read_json(file))] == [], file


@pytest.mark.parametrize(
    "fields",
    [
        {"batch_sise": 8},
        {"model": "conformer"},
        {"model": "whisper", "width": 64},
        {"sample_rate": 8000},
        {"audio": {"num_mel": 8}},
        {"audio": {"num_mels": 0}},
        {"audio": {"pitch_fmax": 500}},
        {"augment": {"speeds": [1.0, 3.0]}},
        {"train_datasets": {"path": "data"}},
        {"train_datasets": [{"pth": "data"}]},
        {"lr": "0.1"},
        {"epochs": 3.9},
        {"epochs": None},
        {"max_seq_len": "long"},
        {"precision": "fp8"},
        {"vocabulary": {"a": "b"}},
        {"format_version": 99},
        {"$schema": 1},
    ],
    ids=json.dumps,
)
def test_the_schema_and_the_loader_both_refuse(fields):
    data = {"model": "conformer_ctc"} | fields
    assert not VALIDATOR.is_valid(data)
    with pytest.raises(ConfigError):
        config_from_dict(data)


@pytest.mark.parametrize(
    "fields",
    [
        {"$schema": "./schema.json", "epochs": 1e3},
        {"max_seq_len": None, "feature_extractor": None},
        {"max_seq_len": "Infinity", "optimizer_params": {"betas": [0.9, 0.99]}},
        {"train_datasets": [{"name": "ljspeech", "meta_file_val": None, "phonemizer": None, "ununsed_speakers": None}]},
        {"audio": {"stats_path": None, "pitch_fmax": 640}},
    ],
    ids=json.dumps,
)
def test_the_schema_and_the_loader_both_accept(fields):
    VALIDATOR.validate(data := {"model": "conformer_ctc"} | fields)
    assert config_from_dict(data).model == "conformer_ctc"


def test_a_plugins_model_has_the_shared_fields_checked_and_its_own_allowed():
    data = {"model": "mine", "plugins": ["my_models"], "depth": 3}
    assert VALIDATOR.is_valid(data) and not VALIDATOR.is_valid(data | {"epochs": 0})


def test_init_points_to_the_installed_schema_and_the_run_does_not(tones, tmp_path):
    assert main(["init", "conformer_ctc", "--data", str(tones), "--out", str(tmp_path / "my.json")]) == 0
    data = read_json(tmp_path / "my.json")
    address = urlparse(data["$schema"])
    assert address.scheme == "file" and SCHEMA_FILE.samefile(url2pathname(address.path))
    VALIDATOR.validate(data)
    save_config(load_config(tmp_path / "my.json"), tmp_path / "config.json")
    assert list(read_json(tmp_path / "config.json"))[:2] == list(data)[1:3] == ["format_version", "model"]
    assert "$schema" not in read_json(tmp_path / "config.json")
