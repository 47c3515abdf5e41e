"""Decoding through ffmpeg, for what libsndfile can't read: m4a, webm, aac, video."""

import math
import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from TTS.errors import SampleError

# Formats that hold their own audio. Playlists (hls, concat, dash) are absent: they would open other files.
_FORMATS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,w64,wav,wv"
_CUT_SHORT = re.compile(r"partial file|ended prematurely")
_BLOCK_VALUES = 2**22


class Decoder:
    """Iterates over a file's first audio stream as float32 [samples, channels], and sets the two attributes."""

    sample_rate = 0
    cut_short = False

    def __init__(self, path: str, offset_s: float, duration_s: float) -> None:
        program = shutil.which("ffmpeg")
        if program is None:
            raise SampleError(
                f"{path} is not audio that Lyre can read by itself. If it is m4a, webm, a variable-rate mp3 or the "
                "like, install ffmpeg and put it on PATH; else it is damaged or not audio, so replace it."
            )
        self.path = path
        self.command = [program, "-nostdin", "-v", "error"]
        self.command += ["-protocol_whitelist", "file", "-format_whitelist", _FORMATS]
        # Decoders of lossy formats need a run-up after a seek; the second -ss drops it.
        run_up_s = min(offset_s, 0.5)
        if offset_s > run_up_s:
            self.command += ["-ss", f"{offset_s - run_up_s:.6f}"]
        self.command += ["-i", f"file:{os.path.abspath(path)}"]
        if run_up_s:
            self.command += ["-ss", f"{run_up_s:.6f}"]
        if math.isfinite(duration_s):
            self.command += ["-t", f"{min(duration_s, 1e9):.6f}"]
        self.command += ["-map", "0:a:0", "-map_metadata", "-1", "-c:a", "pcm_f32be", "-f", "au", "pipe:1"]

    def __iter__(self) -> Iterator[np.ndarray]:
        with tempfile.TemporaryFile() as log:  # a second pipe could fill up, and stall the first
            with subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
            ) as process:
                assert process.stdout is not None
                if len(header := process.stdout.read(24)) == 24:
                    _, data_start, _, _, self.sample_rate, channels = struct.unpack(">6I", header)
                    process.stdout.read(data_start - 24)
                    while data := process.stdout.read(_BLOCK_VALUES // channels * channels * 4):
                        values = np.frombuffer(data, ">f4", len(data) // (4 * channels) * channels)
                        yield values.astype(np.float32).reshape(-1, channels)
            log.seek(0)
            complaints = log.read(2**16).decode(errors="replace")
        self.cut_short = bool(_CUT_SHORT.search(complaints))
        if process.returncode == 0 and self.sample_rate:
            return
        if self.cut_short or ("moov atom not found" in complaints and _starts_as_mp4(self.path)):
            raise SampleError(f"{self.path} is cut short. Copy or export it again.", "cut_short")
        if "matches no streams" in complaints:
            raise SampleError(f"{self.path} has no audio track. Replace it with a recording.")
        raise SampleError(f"{self.path} is not audio, or is damaged: nothing can decode it. Copy or export it again.")


def _starts_as_mp4(path: str) -> bool:
    """ffmpeg misses the index of any file that is named .m4a, even of one that holds text."""
    with suppress(OSError), open(path, "rb") as file:
        return file.read(8)[4:] == b"ftyp"
    return False
