"""Everything about a voice but its network: codec, speakers, limits, synthesis, previews and judging."""

import dataclasses
import logging
import math
import os
import secrets
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from TTS.audio.io import read_audio
from TTS.audio.spectrogram import Spectrogram
from TTS.audio.waveform import condition
from TTS.codecs import Codec, load_codec, save_codec
from TTS.config import BaseAudioConfig
from TTS.data import Corpus, Problem, Sample
from TTS.data.checks import LEFT_OUT
from TTS.errors import ConfigError, InputError, did_you_mean
from TTS.modeling import SpeechModel
from TTS.modeling.figures import heatmap, markdown_table
from TTS.modeling.identity import model_identity
from TTS.modeling.sizing import audio_block
from TTS.text import clean_text, plain_words
from TTS.trainer import Examples
from TTS.tts.codec_choice import choose_codec
from TTS.tts.configs import BaseTTSConfig
from TTS.tts.datasets.codes import fit_codec, token_problems
from TTS.tts.datasets.examples import TokenExamples, spoken_text
from TTS.tts.hearings import TARGETS, Hearings
from TTS.tts.judging import Judge
from TTS.tts.reading import Reading, plan, read, scripts
from TTS.tts.sampling import Sampling
from TTS.tts.takes import Prompt, Speech, Take

logger = logging.getLogger(__name__)

SLOWEST_PACE = 2.5  # generation stops at this multiple of the text's expected length, plus a second
USUAL_BYTES_PER_S = 15  # of English; the pace of a corpus with no text


def expected_frames(sample: Sample, codec: Codec) -> int:
    """Exact for tokens. For audio it is the length before trimming, known without encoding."""
    return sample.tokens.count // codec.num_codebooks if sample.tokens else codec.frames(sample.duration_s or 0.0)


class Voice(SpeechModel):
    """A subclass writes `train_step` and `generate`."""

    takes_prompts: ClassVar[bool] = False  # a description or a recording can stand in for a speaker
    fixed_timing: ClassVar[bool] = False  # the text and the speaker decide a take's length, whatever the seed

    def __init__(self, config: BaseTTSConfig, codec: Codec) -> None:
        super().__init__(config)
        if config.frames_per_byte is None:
            raise ConfigError("frames_per_byte: is not set yet. Set it, or call `review` on the corpus first.")
        self.codec = codec
        self.speakers = config.speakers or [""]
        self.judge: Judge | None = None  # handed over for training, if the config names one
        self._hearings: Hearings | None = None
        self._can_preview = True

    @abstractmethod
    def generate(self, prompts: Sequence[Prompt], sampling: Sampling) -> list[Take]:
        """Return at least one frame per prompt. A take depends on its own prompt alone."""

    def get_examples(self, samples: Sequence[Sample], *, is_eval: bool) -> Examples:
        return TokenExamples(self.config, samples, self.codec, is_eval)

    @classmethod
    def judge_of(cls, config: BaseTTSConfig) -> Any:
        return config.judge if config.judge.model else None

    @classmethod
    def review(cls, config: BaseTTSConfig, corpus: Corpus, origin: Path | None) -> list[Problem]:
        samples = corpus.train + corpus.eval
        codec = choose_codec(config, samples, origin or cls.codec_home(config))
        if config.speakers is None:
            names = sorted({s.speaker for s in corpus.train if not (cls.takes_prompts and s.description)})
            config.speakers = [] if cls.takes_prompts and len(names) < 2 else names
        if config.frames_per_byte is None:
            config.frames_per_byte = _pace(config, corpus.train, codec)
        problems = list(token_problems(samples, codec))
        for sample in samples:
            problems += _limit_problems(sample, config, codec)
        if not cls.takes_prompts:
            problems += _speaker_problems(corpus, set(config.speakers))
        problems += cls.review_with(config, corpus, codec, origin)
        if config.longest_text is None or config.scripts is None:
            skipped = {id(problem.sample) for problem in problems if problem.severity == "error"}
            texts = [spoken_text(sample, config) for sample in corpus.train if id(sample) not in skipped]
            config.longest_text = config.longest_text or max((len(text.encode()) for text in texts), default=0) or None
            config.scripts = sorted(scripts(texts)) if config.scripts is None else config.scripts
        for index, text in enumerate(config.test_sentences):  # now, and not at the first evaluation
            try:
                cls.readable(text, config)
            except InputError as error:
                raise ConfigError(f"test_sentences.{index}: {error}") from error
        return problems

    @classmethod
    def codec_home(cls, config: Any) -> Path | None:
        """A folder that the first weights come from, whose codec, if it has one, the run must keep."""
        return None

    @classmethod
    def review_with(cls, config: Any, corpus: Corpus, codec: Codec, origin: Path | None) -> list[Problem]:
        """A model's own part of `review`, once the codec is known."""
        return []

    @classmethod
    def prepare(cls, config: Any, corpus: Corpus, origin: Path | None, folder: Path) -> None:
        if origin != folder:
            codec = choose_codec(config, corpus.train + corpus.eval, origin or cls.codec_home(config))
            fit_codec(codec, corpus.train, config.audio)
            save_codec(codec, folder)

    @classmethod
    def from_folder(cls, config: Any, folder: Path, *, trained: bool = False) -> Self:
        return cls(config, load_codec(folder))

    def synthesize(self, text: str, speaker: str | None = None, seed: int | None = None, **options: Any) -> Speech:
        """Speak a text of any length. The options are those of `stream`."""
        return Speech.join(list(self.stream(text, speaker, seed, **options)))

    def stream(
        self,
        text: str,
        speaker: str | None = None,
        seed: int | None = None,
        *,
        judge: Judge | None = None,
        best_of: int = 1,
        retries: int = 2,
        pause_s: float = 0.3,
        batch_size: int = 16,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        description: str = "",
        prompt_audio: str | os.PathLike[str] | None = None,
        prompt_text: str = "",
    ) -> Iterator[Speech]:
        """Yield `text` sentence by sentence, each with the pause after it. A bad request raises at once.

        The same `seed` gives the same audio; sampling settings left at None are the config's. A take that has the
        wrong length, or that `judge` mishears, is tried `retries` more times and then named in `Speech.problems`.
        A voice with `fixed_timing` retries only the misheard. At temperature 0 the first take draws nothing, and the
        later ones are sampled at 0.7.
        A `speech_lm` also takes a `description` of the voice, or clones `prompt_audio`, which says `prompt_text`.
        """
        sampling = self.sampling(
            temperature=temperature, top_k=top_k, top_p=top_p, repetition_penalty=repetition_penalty
        )
        reading = Reading(sampling, judge, best_of, retries, pause_s, batch_size)
        request = self._request(speaker, seed, description, prompt_audio, prompt_text)
        has_retakes = len(reading.rounds()) > 1 and (judge is not None or not self.fixed_timing)
        if not (sampling.temperature or has_retakes) and (seed, top_k, top_p) != (None, None, None):
            logger.warning("At temperature 0 and with one take, seed, top_k and top_p do nothing. Raise temperature.")
        return read(self, plan(self, text, request), reading)

    def sampling(self, **changes: Any) -> Sampling:
        """The config's sampling settings, but for the `changes` that are not None."""
        own = {field.name: getattr(self.config, field.name) for field in dataclasses.fields(Sampling)}
        return Sampling(**own | {name: value for name, value in changes.items() if value is not None})

    def prompt(
        self,
        text: str,
        speaker: str | None,
        seed: int | None,
        description: str = "",
        prompt_audio: str | os.PathLike[str] | None = None,
        prompt_text: str = "",
    ) -> Prompt:
        """Check and clean a request for one take."""
        request = self._request(speaker, seed, description, prompt_audio, prompt_text)
        return dataclasses.replace(request, text=self.readable(text, self.config))

    def _request(
        self,
        speaker: str | None,
        seed: int | None,
        description: str,
        prompt_audio: str | os.PathLike[str] | None,
        prompt_text: str,
    ) -> Prompt:
        """A prompt that lacks only its text."""
        if (description or prompt_audio or prompt_text) and not self.takes_prompts:
            raise InputError(f"A {self.config.model} voice takes no description or prompt audio. Train a speech_lm.")
        if bool(prompt_audio) != bool(prompt_text):
            raise InputError("To clone a voice, give both --prompt-audio and what it says, as --prompt-text.")
        if description and speaker:
            raise InputError("A speaker's name takes the place of a description. Give one of them.")
        seed = secrets.randbits(32) if seed is None else seed % 2**63
        prompt = Prompt("", self.choose_speaker(speaker), seed, description)
        if not prompt_audio:
            return prompt
        wave = condition(read_audio(prompt_audio, self.codec.sample_rate)[0], self.config.audio)
        if not wave.any():
            raise InputError(f"{prompt_audio} is silent. Give a few seconds of speech.")
        self.codec.device = self.device
        return dataclasses.replace(
            prompt, lead_text=self.readable(prompt_text, self.config), lead_codes=self.codec.encode(wave)
        )

    def choose_speaker(self, speaker: str | None) -> str:
        if speaker is None and (self.takes_prompts or len(self.speakers) == 1):
            return "" if self.takes_prompts else self.speakers[0]
        if speaker is None or speaker not in self.speakers:
            raise InputError(self._speaker_help(speaker))
        return speaker

    @classmethod
    def readable(cls, text: str, config: Any) -> str:
        """A user's text as the model reads it."""
        language = config.inference_language or ""
        cleaned = clean_text(text.encode(errors="replace").decode(), config.text_cleaner, language)
        if not plain_words(cleaned):
            raise InputError(f"There is nothing to say in {text[:80]!r}. Give a text with words.")
        if (size := len(cleaned.encode())) > config.max_text_len:
            raise InputError(f"The text has {size} bytes, and this voice takes {config.max_text_len}. Split it.")
        return cleaned

    def frame_limit(self, text: str) -> int:
        """Where a take that never ends is cut off."""
        frames = SLOWEST_PACE * self.config.frames_per_byte * len(text.encode()) + self.codec.frame_rate
        return min(math.ceil(frames), self.config.max_frames)

    def render(self, take: Take, prompt: Prompt) -> Speech:
        """A cloned take is decoded behind its lead, as the codec would have heard it, and the lead is then cut off."""
        lead = take.codes[:0] if prompt.lead_codes is None else prompt.lead_codes
        return dataclasses.replace(self.decode(np.concatenate([lead, take.codes]), len(lead)), ended=take.ended)

    def decode(self, codes: np.ndarray, first_frame: int = 0) -> Speech:
        self.codec.device = self.device
        wave = self.codec.decode(codes)[round(first_frame * self.codec.sample_rate / self.codec.frame_rate) :]
        return Speech(wave / max(1.0, float(np.abs(wave).max())), self.codec.sample_rate, True)

    def _speaker_help(self, speaker: str | None) -> str:
        if self.speakers == [""]:
            return f"This voice has no named speakers, so it can't be {speaker!r}. Leave the speaker out."
        names = ", ".join(self.speakers[:30]) + (", ..." if len(self.speakers) > 30 else "")
        if speaker is None:
            return f"This voice has {len(self.speakers)} speakers. Choose one with --speaker: {names}."
        return f"This voice has no speaker {speaker!r}.{did_you_mean(speaker, self.speakers)} It has: {names}."

    def on_init_end(self, trainer: Any) -> None:
        if self.config.judge.model:
            if self.judge is None:
                raise ConfigError("judge: is not loaded. Use TTS.api.train, or set `model.judge = load_judge(...)`.")
            self._hearings = Hearings(self, self.judge, trainer)

    def extra_targets(self) -> dict[str, str]:
        judge = self.config.judge
        if not judge.model:
            return {}
        return dict.fromkeys(TARGETS, f"by {model_identity(judge.model)} of {judge.clips} clips, {self.sampling()}")

    def extra_metrics(self, trainer: Any) -> dict[str, float]:
        return self._hearings.metrics(trainer) if self._hearings else {}

    def test_run(self, trainer: Any) -> dict[str, Any]:
        if not self._can_preview:
            return {}
        samples = trainer.eval_samples or trainer.train_samples
        prompts = [self.prompt(text, self.speakers[0], 0) for text in self.config.test_sentences] or [
            Prompt(spoken_text(sample, self.config), sample.speaker, 0, sample.description)
            for sample in (samples[0], samples[-1])
        ]
        with torch.no_grad():
            takes = self.generate(prompts, self.sampling())
        try:
            return {"prompts": prompts, "speech": list(map(self.render, takes, prompts))}
        except InputError as error:  # a run from tokens may lack the codec's weights, and needs them for nothing else
            logger.warning("Training goes on with no audio in the dashboard. %s", error)
            self._can_preview = False
            return {}

    def test_log(self, outputs: dict[str, Any], logger: Any, steps: int) -> None:
        if not outputs:
            return
        rate = self.codec.sample_rate
        view = Spectrogram(BaseAudioConfig(**audio_block(rate, hop_ms=10, window_ms=40, num_mels=64)))
        waves = {str(index): speech.wave for index, speech in enumerate(outputs["speech"])}
        logger.test_audios(steps, waves, rate)
        logger.test_figures(steps, {name: heatmap(view.mel(wave), "mel band") for name, wave in waves.items()})
        rows = [
            (name, prompt.speaker, prompt.text, "yes" if speech.ended else "no")
            for name, prompt, speech in zip(waves, outputs["prompts"], outputs["speech"], strict=True)
        ]
        logger.add_text("TestSentences", markdown_table(["clip", "speaker", "text", "ended"], rows), steps)


def _pace(config: BaseTTSConfig, samples: Sequence[Sample], codec: Codec) -> float:
    sizes = [(expected_frames(sample, codec), len(spoken_text(sample, config).encode())) for sample in samples]
    frames, size = np.array([pair for pair in sizes if pair[1]]).reshape(-1, 2).sum(axis=0)
    return max(round(float(frames / size) if size else codec.frame_rate / USUAL_BYTES_PER_S, 3), 0.001)


def _speaker_problems(corpus: Corpus, speakers: set[str]) -> Iterator[Problem]:
    """A corpus's own eval split often has other speakers by design, so those clips don't count as faults."""
    for samples, kind in ((corpus.train, "unknown_speaker"), (corpus.eval, LEFT_OUT)):
        for sample in samples:
            if sample.speaker not in speakers:
                message = f"The speaker {sample.speaker!r} is not in this voice's `speakers`. A new run can add one."
                yield sample.problem(kind, message)


def _limit_problems(sample: Sample, config: BaseTTSConfig, codec: Codec) -> Iterator[Problem]:
    frames, size = expected_frames(sample, codec), len(spoken_text(sample, config).encode())
    if frames > config.max_frames:
        message = f"{sample.name} has {frames} frames, over max_frames ({config.max_frames}). Split it, or raise that."
        yield sample.problem("context_overflow", message)
    elif size > config.max_text_len:
        message = (
            f"The text has {size} bytes, over max_text_len ({config.max_text_len}). Split the clip, or raise that."
        )
        yield sample.problem("context_overflow", message)
    elif sample.tokens and config.sort_by_audio_len:
        length = round(frames / codec.frame_rate * codec.sample_rate)
        if not config.min_seq_len <= length <= config.max_seq_len:
            message = f"{sample.name} is {length} audio samples long, outside min_seq_len..max_seq_len."
            yield sample.problem(LEFT_OUT, message)
