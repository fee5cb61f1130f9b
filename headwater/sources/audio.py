"""Audio files, one row each, with their bytes as they are."""

import io
import re
import struct
from contextlib import suppress
from functools import lru_cache
from typing import Any

import pyarrow as pa

from headwater._util.extras import require
from headwater.kernels.buffers import Strings
from headwater.sources.media import Description, MediaSource, attempt

# libsndfile takes a WAV or Ogg file for as long as it is, and tells only its log that more was promised.
_SHORT_DATA = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_OPEN_ENDED = 0x7FFF0000  # A program that writes to a pipe states a size from here up.
_LAST_OGG_PAGE = re.compile(rb"OggS\x00[\x04-\x07].{20}(.)", re.DOTALL)
_OGG_PAGE_BYTES = 1 << 16
# An MP3's first frame, with a header that states the stream's frames and then its bytes.
_XING = re.compile(rb"\xff.{12,37}?(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)
_RIFF_CHUNK = struct.Struct("<4sI")
_UNCOMPRESSED = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")
_MOST_FORMAT_BYTES = 64


def _has_last_page(data: bytes) -> bool:
    for page in _LAST_OGG_PAGE.finditer(data, max(len(data) - _OGG_PAGE_BYTES, 0)):
        body = page.end() + page[1][0]
        if body + sum(data[page.end() : body]) <= len(data):
            return True
    return False


def _has_stated_bytes(mp3: bytes) -> bool:
    """Seeking the last frame would walk through all the others."""
    tag_bytes = sum(it << 7 * place for place, it in enumerate(mp3[9:5:-1]))
    header = _XING.match(mp3, start := 10 + tag_bytes if mp3.startswith(b"ID3") else 0)
    return bool(header and 0 < int.from_bytes(header[1], "big") == len(mp3) - start)


class AudioSource(MediaSource):
    feature, noun = "audio", "audio file"
    facts = {"format": pa.string(), "sample_rate": pa.int64(), "channels": pa.int64(), "frames": pa.int64()}

    def prepare(self, job: Any) -> None:
        require("soundfile", "audio")
        super().prepare(job)

    def describe(self, contents: list[bytes], joined: Strings) -> list[Description]:
        return [_plain_wav(it) or attempt(_describe, it) for it in contents]


def _plain_wav(data: bytes) -> tuple[str, int, int, int] | None:
    """Of a whole file with uncompressed samples. Opening it takes longer than all later stages do."""
    if data[:4] != b"RIFF" or data[8:16] != b"WAVEfmt ":
        return None
    at, layout = 12, None
    while (start := at + _RIFF_CHUNK.size) <= len(data):
        name, size = _RIFF_CHUNK.unpack_from(data, at)
        if at == 12 and size <= _MOST_FORMAT_BYTES:
            layout = _layout_of(data[at : start + size])
        elif name == b"data" and layout and size and start + size <= len(data):
            if b"data" in data[start + size :]:  # libsndfile would go by a second such chunk.
                break
            return "wav", layout[0], layout[1], size // layout[2]
        elif name not in (b"LIST", b"fact", b"PEAK", b"JUNK"):
            break
        at = start + size + size % 2
    return None


@lru_cache(maxsize=256)
def _layout_of(format_chunk: bytes) -> tuple[int, int, int] | None:
    """The rate, the channels and a frame's bytes, as soundfile finds them in any file with this chunk."""
    import soundfile

    frames, frame_bytes = 64, int.from_bytes(format_chunk[20:22], "little")
    body = b"WAVE" + format_chunk + _RIFF_CHUNK.pack(b"data", size := frames * frame_bytes) + bytes(size)
    with (
        suppress(soundfile.LibsndfileError),
        soundfile.SoundFile(io.BytesIO(_RIFF_CHUNK.pack(b"RIFF", len(body)) + body)) as sound,
    ):
        if sound.subtype.startswith(_UNCOMPRESSED) and sound.frames == frames:
            return sound.samplerate, sound.channels, frame_bytes
    return None


def _describe(data: bytes) -> tuple[str, int, int, int]:
    import soundfile

    try:
        sound = soundfile.SoundFile(io.BytesIO(data))
    except soundfile.LibsndfileError:
        raise ValueError("it has no whole header of WAV, FLAC, OGG or MP3") from None
    with sound:
        kind = sound.format.lower().removesuffix("ex")  # WAVEX is WAV with a longer header.
        if kind == "wav":
            short = _SHORT_DATA.search(sound.extra_info)
            is_whole = not short or not int(short[2]) < int(short[1]) < _OPEN_ENDED
        elif kind == "ogg":
            is_whole = _has_last_page(data)
        elif kind == "mp3" and _has_stated_bytes(data):
            is_whole = True
        elif kind == "mp3" and b"Xing" not in data and b"Info" not in data:
            is_whole = True  # It states no length, so `frames` is an estimate from its size.
        else:
            is_whole = not sound.frames or _has_last_frame(sound)
        if not is_whole:
            raise ValueError("it ends too early")
        return kind, sound.samplerate, sound.channels, sound.frames


def _has_last_frame(sound: Any) -> bool:
    try:
        return bool(sound.seek(-1, io.SEEK_END) == sound.frames - 1 and len(sound.buffer_read(1, "int16")))
    except RuntimeError:
        return False
