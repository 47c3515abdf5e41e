import hashlib
import os

from TTS.utils.hub import weights_digest


def test_weights_are_read_once_until_they_change(tmp_path, monkeypatch):
    reads, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda file, name: reads.append(file) or file_digest(file, name))
    file, other = tmp_path / "model.bin", tmp_path / "other.bin"
    file.write_bytes(b"one")
    assert weights_digest([file]) == weights_digest([file]) and len(reads) == 1

    before = weights_digest([file])
    other.write_bytes(b"one")
    assert weights_digest([other]) == before
    other.write_bytes(b"two")
    os.utime(other, ns=(0, file.stat().st_mtime_ns))  # the same size and time
    other.replace(file)
    assert weights_digest([file]) != before
