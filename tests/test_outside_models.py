"""The public names are enough to add a voice, or a recogniser that is not CTC, as docs/api.md describes them."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.speech import AUDIO, RATE, TONES_HZ, sing
from TTS.api import load, train
from TTS.audio import write_wav
from TTS.config import config_from_dict, setting
from TTS.errors import ConfigError
from TTS.registry import MODELS
from TTS.stt import Word
from TTS.stt.configs import BaseSTTConfig
from TTS.stt.datasets import FeatureExtractor
from TTS.stt.models import Recognizer
from TTS.trainer import Examples
from TTS.tts import Take
from TTS.tts.configs import BaseTTSConfig
from TTS.tts.models import Voice

WORDS = list(TONES_HZ)


@dataclass
class DroneConfig(BaseTTSConfig):
    model: str = setting("drone", "The registered name of the model.", fixed=True)


class Drone(Voice):
    """Holds the commonest code of a text's first letter."""

    config_class = DroneConfig

    def __init__(self, config, codec):
        super().__init__(config, codec)
        self.logits = nn.Embedding(256, codec.codebook_size)

    def forward(self, letters):
        return self.logits(letters)

    def train_step(self, batch, criterion=None, optimizer_idx=None):
        scores = self(batch["text_tokens"][:, 0]).log_softmax(-1).gather(1, batch["tokens"])
        return {}, {"loss": -scores[~batch["token_mask"]].mean(), "loss_weight": batch["lengths"].sum()}

    def generate(self, prompts, sampling):
        codes = self(torch.tensor([prompt.text.encode()[0] for prompt in prompts])).argmax(-1).tolist()
        return [Take(np.full((8, 1), code), ended=True) for code in codes]


@dataclass
class SpotterConfig(BaseSTTConfig):
    model: str = setting("spotter", "The registered name of the model.", fixed=True)


class Spectra(Examples):
    def __init__(self, samples, extractor):
        self.samples, self.extractor, self.lengths = samples, extractor, np.array([s.duration_s for s in samples])

    def name(self, index):
        return self.samples[index].name

    def load(self, index, rng):
        return self.extractor(self.samples[index].read_audio(RATE)[0]).mean(0), self.samples[index].text

    def collate(self, items):
        spectra, texts = zip(*items, strict=True)
        return {"spectra": torch.tensor(np.stack(spectra)), "texts": list(texts), "lengths": torch.ones(len(items))}


class Spotter(Recognizer):
    """Names the one word of a clip by its mean spectrum."""

    config_class = SpotterConfig

    def __init__(self, config):
        super().__init__(config)
        self.extractor = FeatureExtractor(config.audio)
        self.output = nn.Linear(self.extractor.dim, len(WORDS))

    def forward(self, spectra):
        return self.output(spectra - spectra.mean(1, keepdim=True))

    def get_examples(self, samples, *, is_eval):
        return Spectra(samples, self.extractor)

    def train_step(self, batch, criterion=None, optimizer_idx=None):
        logits, labels = self(batch["spectra"]), torch.tensor([WORDS.index(text) for text in batch["texts"]])
        heard = [WORDS[best] for best in logits.argmax(1)]
        return {"transcripts": heard}, {"loss": F.cross_entropy(logits, labels), "loss_weight": len(labels)}

    def decode_waves(self, waves):
        chances = self(torch.tensor(np.stack([self.extractor(wave).mean(0) for wave in waves]))).softmax(1)
        return [[Word(WORDS[row.argmax()], 0.0, 0.1, float(row.max()))] for row in chances]


@pytest.fixture
def trained(tmp_path, monkeypatch):
    monkeypatch.setattr(MODELS, "_targets", dict(MODELS._targets))
    for number in range(24):
        write_wav(tmp_path / f"data/{number}.wav", sing(WORDS[number % 4], np.random.default_rng(number)), RATE)
    (tmp_path / "data/metadata.csv").write_text("".join(f"{n}.wav|{WORDS[n % 4]}\n" for n in range(24)))

    def run(name, model, **fields):
        MODELS.register(name, model)
        fields |= {"model": name, "output_path": str(tmp_path), "max_steps": 30, "run_eval_steps": 30, "lr": 0.3}
        return load(train(config_from_dict(fields | {"audio": AUDIO}), tmp_path / "data"))

    return run


def test_a_voice_from_outside_learns_and_speaks(trained):
    voice = trained("drone", Drone, num_codebooks=1, codebook_size=8)
    for word, hz in TONES_HZ.items():
        assert np.abs(np.fft.rfft(voice.synthesize(word).wave, RATE)).argmax() == pytest.approx(hz, rel=0.12)


def test_a_recogniser_from_outside_learns_and_transcribes(trained):
    model = trained("spotter", Spotter)
    assert [model.transcribe(sing(word), RATE) for word in WORDS] == WORDS
    with pytest.raises(ConfigError, match="decodes in one way"):
        model.set_decoder(beam_size=4)
