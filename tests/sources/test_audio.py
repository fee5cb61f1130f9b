import io
import wave
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from oracles import column, rows

import headwater
from headwater.errors import DataError


def recording(kind):
    stream = io.BytesIO()
    soundfile.write(stream, np.random.default_rng(0).uniform(-0.5, 0.5, (48000, 2)), 16000, format=kind)
    return stream.getvalue()


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "mp3"])
def test_bytes_are_kept_and_a_cut_off_file_is_named(convert, kind):
    data = recording(kind)
    assert rows(convert({f"dog/a.{kind}": data})) == [
        {
            "audio": [data],
            "format": [kind.encode()],
            "sample_rate": [16000],
            "channels": [2],
            "frames": [48000],
            "path": [f"dog/a.{kind}".encode()],
            "label": [0],
            "label_name": [b"dog"],
        }
    ]
    for size in (0, 10, len(data) // 2):
        with pytest.raises(DataError, match=rf"dog/b\.{kind}.*not a whole audio file"):
            convert({f"dog/a.{kind}": data, f"dog/b.{kind}": data[:size]})


def test_a_listed_file_is_in_the_span_of_its_table(tmp_path):
    def add(day, header, more=""):
        (folder := tmp_path / "in" / str(day)).mkdir(parents=True)
        for number in range(20):
            soundfile.write(folder / f"{number}.wav", [0.0] * number, 8000)
        (folder / "list.csv").write_text(header + "".join(f"\n{n}.wav{more}" for n in range(20)))
        options = {"pattern": "{SPAN}/list.csv", "audio_column": "file", "window": 2, "incremental": True}
        return headwater.ingest(tmp_path / "in", tmp_path / "out", **options)

    first, both = add(1, "file"), add(2, "file,speaker", ",7")
    assert [(it.spans, it.files) for it in both.manifest.segments] == [([1], 20), ([2], 20)]
    before, after = (set(it.to_arrow("train")["path"].to_pylist()) for it in (first, both))
    assert before == {it for it in after if it.startswith(b"1/")}


def test_a_table_lists_the_recordings(convert):
    with wave.open(stream := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(200))
    piped = stream.getvalue()[:40] + b"\xff" * 4 + stream.getvalue()[44:]  # Its length was not known.
    files = {"clips/a.wav": stream.getvalue(), "clips/b.wav": piped}
    table = "file_name,words\nclips/b.wav,no\nclips/a.wav,yes\n"
    for dataset in (
        convert(files | {"list.csv": table}, audio_column="file_name"),
        convert(files | {"metadata.csv": table}),
    ):
        assert column(dataset, "words") == [[b"no"], [b"yes"]]
        assert column(dataset, "frames") == [[100], [100]]


@pytest.mark.parametrize("container", ["WAV", "WAVEX"])
def test_every_kind_of_wav_has_the_facts_that_soundfile_gives(convert, container):
    files = {}
    for kind in soundfile.available_subtypes(container).keys() - {"MPEG_LAYER_III"}:
        for channels, frames in [(1, 0), (1, 1), (1, 333), (2, 1001), (5, 64)]:
            with suppress(soundfile.LibsndfileError):  # Some kinds have one channel only.
                stream = io.BytesIO()
                with soundfile.SoundFile(
                    stream, "w", 8000 * channels, channels, kind, format=container
                ) as sound:
                    sound.title = "odd"
                    sound.write(np.zeros((frames, channels)))
                files[f"{kind}-{channels}-{frames}.wav"] = stream.getvalue()
    found = rows(convert(files))
    assert len(found) == len(files) > 30
    for row in found:
        facts = soundfile.info(io.BytesIO(row["audio"][0]))
        assert row["sample_rate"] + row["channels"] + row["frames"] == [
            facts.samplerate,
            facts.channels,
            facts.frames,
        ]


def test_an_mp3_with_tags_is_whole_until_its_sound_is_cut(convert):
    data, before = recording("mp3"), b"ID3\3\0\0\0\0\x10\0" + bytes(2048)
    files = {"a.mp3": before + data, "b.mp3": data + b"TAG" + bytes(125), "c.mp3": before + data[:-2058]}
    dataset = convert(files, rejects=1)
    assert column(dataset, "path") == [[b"a.mp3"], [b"b.mp3"]]
    assert column(dataset, "frames") == [[48000]] * 2
