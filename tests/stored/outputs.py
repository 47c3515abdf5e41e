"""What a stored model does on the stored clips, as plain data. `make` records it, and the tests compare with it."""

import numpy as np
import torch

from tests.speech import batch_of
from TTS.api import check

KINDS = ("conformer_ctc", "deep_speech", "hf_ctc", "whisper", "token_tts", "speech_lm")
EXPORTED = ("deep_speech", "speech_lm")  # one for each kind of export
LOSS_TOLERANCE = 5e-4  # relative. Other CPU kernels gave up to 2e-6, and losing the optimizer's moments 1e-2 or more


def loss_of(model, data):
    with torch.no_grad():
        return float(model.eval_step(batch_of(model, check(data).train))[1]["loss"])


def outputs_of(model, clips):
    if model.config.model_type == "stt":
        return {"texts": [model.transcribe(clip) for clip in sorted(clips.glob("*.wav"))[:-1]]}  # those it learnt
    wave = model.synthesize("do re", "ann", temperature=0, retries=0).wave
    return {"samples": len(wave), "levels": [float(np.std(part)) for part in np.array_split(wave, 8)]}
