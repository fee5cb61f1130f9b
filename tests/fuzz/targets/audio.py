"""What is read from an audio file's header, against libsndfile."""

import io
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import soundfile
from fuzz.harness import read, source

from headwater.errors import DataError

TOKENS = [b"fmt ", b"data", b"LIST", b"fact", b"PEAK", b"JUNK", b"JUNK\1\0\0\0x\0", b"\xff" * 4, bytes(4)]
_SUBTYPES = ["PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE", "ULAW", "IMA_ADPCM"]


def generate(chance):
    kinds = [("WAV", chance.choice(_SUBTYPES))] * 8 + [("WAVEX", "PCM_16"), ("FLAC", "PCM_16")]
    (kind, subtype), buffer = chance.choice(kinds), io.BytesIO()
    samples = np.zeros((chance.randint(1, 30), chance.randint(1, 2)))
    soundfile.write(buffer, samples, chance.choice([8000, 44100]), subtype, format=kind)
    return buffer.getvalue()


def check(data):
    reader, found = source("audio"), None
    reader.prepare(SimpleNamespace(labels=[]))
    with suppress(DataError):
        (found,) = read(reader, data)[0][0].table.to_pylist()
    if found:
        assert found["audio"] == data
        # Samples that are whole may be accepted beside a damaged chunk, which libsndfile refuses.
        with suppress(soundfile.LibsndfileError), soundfile.SoundFile(io.BytesIO(data)) as sound:
            expected = sound.samplerate, sound.channels, sound.frames
            assert (found["sample_rate"], found["channels"], found["frames"]) == expected
    return found is not None
