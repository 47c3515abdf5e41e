"""Audio files to mono float waveforms, and back."""

import io
import logging
import math
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import soundfile
import soxr

from TTS.audio import ffmpeg, headers
from TTS.errors import SampleError
from TTS.utils.atomic import atomic_write

logger = logging.getLogger(__name__)

_BLOCK_VALUES = 2**22  # read at a time, so that a header's claim never sizes an allocation
_STREAM_VALUES = 2**19
_RATES_HZ = range(1000, 768_001)


@dataclass(frozen=True)
class Decoded:
    wave: np.ndarray  # [samples], float32
    sample_rate: int
    cut_short: bool  # the file ends before its own header says that it does


class _Stream(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after each read, which fails on a FLAC file of unstated length.
        return False


def read_audio(
    path: str | os.PathLike[str],
    sample_rate: int | None = None,
    *,
    offset_s: float | None = None,
    duration_s: float | None = None,
) -> tuple[np.ndarray, int]:
    """Return a file, or a segment of it, as mono float32 with its rate: `sample_rate` if given, else the file's.

    A file that ends early gives what it holds. One that gives nothing usable raises SampleError.
    """
    decoded = decode(path, offset_s=offset_s, duration_s=duration_s)
    rate = sample_rate or decoded.sample_rate
    return resample(decoded.wave, decoded.sample_rate, rate), rate


def read_blocks(path: str | os.PathLike[str], sample_rate: int) -> Iterator[np.ndarray]:
    """`read_audio` a block at a time, for a file of any length. A SampleError can come after some blocks."""
    path, resampler = os.fspath(path), None
    for block, rate in _stream(path):
        _check_length(path, 0, rate, math.inf)
        _check_finite(path, block)
        resampler = resampler or soxr.ResampleStream(rate, sample_rate, 1)
        yield block if rate == sample_rate else resampler.resample_chunk(np.ascontiguousarray(block))
    if resampler is None:
        raise SampleError(f"{path} has a header but no audio. Copy or export it again.", "empty_audio")
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _stream(path: str) -> Iterator[tuple[np.ndarray, int]]:
    if (opened := _open_natively(path)) is None:
        decoder = ffmpeg.Decoder(path, 0.0, math.inf)
        yield from ((_mono(block), decoder.sample_rate) for block in decoder)
        cut_short = decoder.cut_short
    else:
        (file, header), left = opened, opened[0].frames
        with file, _damage_reported(path):
            while len(block := file.read(_STREAM_VALUES // file.channels, "float32", True)):
                left -= len(block)
                yield _mono(block), file.samplerate
        cut_short = header.cut_short or (header.states_length and left > 0.05 * file.samplerate)
    if cut_short:
        logger.warning("%s ends before its header says that it does, so its end may be missing.", path)


def resample(wave: np.ndarray, from_rate: int, to_rate: int) -> np.ndarray:
    """Return a mono waveform at another rate, as float32."""
    wave = np.ascontiguousarray(wave, dtype=np.float32)
    return wave if from_rate == to_rate else soxr.resample(wave, from_rate, to_rate)


def write_wav(path: str | os.PathLike[str], wave: np.ndarray, sample_rate: int) -> None:
    """Write a float waveform as 16-bit PCM, whole or not at all. Values beyond ±1 are clipped."""
    with atomic_write(path, sync=False) as file:
        file.write(wav_bytes(wave, sample_rate))


def wav_bytes(wave: np.ndarray, sample_rate: int) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, pcm16(wave), sample_rate, format="WAV")
    return buffer.getvalue()


def pcm16(wave: np.ndarray) -> np.ndarray:
    wave = np.asarray(wave, dtype=np.float32)
    if not np.isfinite(wave).all():
        raise SampleError("The waveform has NaN or infinite values, so it can't be written.", "not_finite")
    return np.rint(wave * 32768).clip(-32768, 32767).astype(np.int16)


def decode(
    path: str | os.PathLike[str],
    *,
    offset_s: float | None = None,
    duration_s: float | None = None,
    limit_s: float = math.inf,
) -> Decoded:
    """`read_audio` at the file's own rate, and whether the file is whole. Refuses a clip longer than `limit_s`."""
    path, offset_s = os.fspath(path), offset_s or 0.0
    duration_s = math.inf if duration_s is None else duration_s
    if not (0 <= offset_s < 1e9 and duration_s > 0):
        raise SampleError(
            f"{path} has no segment of {duration_s:g} s at {offset_s:g} s. Correct the times.", "bad_segment"
        )
    decoded = _decode_natively(path, offset_s, duration_s, limit_s)
    if decoded is None:
        stream = ffmpeg.Decoder(path, offset_s, min(duration_s, limit_s + 1))
        decoded = Decoded(_join([_mono(block) for block in stream]), stream.sample_rate, stream.cut_short)

    _check_length(path, len(decoded.wave), decoded.sample_rate, limit_s)
    if not len(decoded.wave):
        if offset_s:
            raise SampleError(f"{path} ends before the segment at {offset_s:g} s. Correct the times.", "bad_segment")
        raise SampleError(f"{path} has a header but no audio. Copy or export it again.", "empty_audio")
    _check_finite(path, decoded.wave)
    return decoded


def _check_finite(path: str, wave: np.ndarray) -> None:
    if not np.isfinite(wave).all():
        raise SampleError(f"{path} has NaN or infinite samples. Export it again from the original.", "not_finite")


def file_status(path: str) -> os.stat_result:
    """`os.stat` of a regular file, or SampleError. A pipe is refused, since reading it could wait for ever."""
    try:
        status = os.stat(path)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise SampleError(f"{path} does not exist. Restore it, or correct the path.", "missing") from None
    except OSError as error:
        raise SampleError(f"{path} can't be read ({error.strerror}). Check its path and permissions.") from error
    if not stat.S_ISREG(status.st_mode):
        raise SampleError(f"{path} is a folder or a device, not an audio file. Correct the path.")
    return status


def _open_natively(path: str) -> tuple[_Stream, headers.Header] | None:
    """Open with libsndfile, or return None where that is a job for ffmpeg."""
    if file_status(path).st_size == 0:
        raise SampleError(f"{path} is an empty file (0 bytes). Copy or export it again.", "empty_audio")
    try:
        with open(path, "rb") as raw:
            header = headers.inspect(raw)
    except OSError as error:
        raise SampleError(f"{path} can't be read ({error.strerror}). Check its permissions and its disk.") from error
    if header.needs_ffmpeg:
        return None
    absolute = os.path.abspath(path)  # libsndfile takes "-" for standard input
    try:
        return _Stream(os.fsencode(absolute) if os.name == "posix" else absolute), header
    except (soundfile.LibsndfileError, TypeError):  # TypeError: a name that ends in .raw
        return None


@contextmanager
def _damage_reported(path: str) -> Iterator[None]:
    try:
        yield
    except soundfile.LibsndfileError as error:
        raise SampleError(
            f"{path} is cut short or damaged ({error.error_string.removeprefix('Error : ').rstrip('.')}). "
            "Copy or export it again.",
            "cut_short",
        ) from error


def _decode_natively(path: str, offset_s: float, duration_s: float, limit_s: float) -> Decoded | None:
    if (opened := _open_natively(path)) is None:
        return None
    file, header = opened
    with file:
        rate = file.samplerate
        start = round(offset_s * rate)
        wanted = max(0, round(min(file.frames - start, duration_s * rate)))
        if header.states_length:
            _check_length(path, wanted, rate, limit_s)
        blocks, left = [], round(min(wanted, (limit_s + 1) * rate))
        with _damage_reported(path):
            if start and left:
                _seek(file, start)
            while left and len(block := file.read(min(left, _BLOCK_VALUES // file.channels), "float32", True)):
                blocks.append(_mono(block))
                left -= len(block)
    reaches_end = start + wanted >= file.frames
    ends_early = header.states_length and left > 0.05 * rate
    return Decoded(_join(blocks), rate, ends_early or (header.cut_short and reaches_end))


def _seek(file: _Stream, start: int) -> None:
    """Where libsndfile's seek goes wrong, land earlier and decode the rest of the way."""
    landing = start
    if file.format == "MP3":  # a frame leans on those before it, so the first ones after a seek are silent
        landing = max(0, start - file.samplerate)
    elif file.subtype == "VORBIS":  # a seek into the last page (up to 255 packets of 2,048) misses its place
        landing = max(0, min(start, file.frames - 2**19))
    file.seek(landing)
    file.read(start - landing, "float32")


def _check_length(path: str, samples: int, rate: int, limit_s: float) -> None:
    if rate not in _RATES_HZ:
        raise SampleError(f"{path} claims a sample rate of {rate} Hz, so its header is damaged. Export it again.")
    if samples > limit_s * rate:
        raise SampleError(
            f"{path} is longer than the limit of {limit_s:g} s for one clip. "
            "Cut it into sentences with `lyre prepare`, or list segments of it by offset and duration.",
            "too_long",
        )


def _mono(block: np.ndarray) -> np.ndarray:
    """[samples, channels] to [samples]: the mean, unless channels of opposite polarity cancel in it."""
    if block.shape[1] == 1:
        return block[:, 0]
    with np.errstate(all="ignore"):  # NaN is reported by the caller
        mean = block @ np.full(block.shape[1], 1 / block.shape[1], np.float32)
        energies = np.einsum("sc,sc->c", block, block)
        return block[:, energies.argmax()].copy() if mean @ mean < 0.01 * energies.mean() else mean


def _join(blocks: list[np.ndarray]) -> np.ndarray:
    return blocks[0] if len(blocks) == 1 else np.concatenate([np.zeros(0, np.float32), *blocks])
