"""Image files, one row each, with their bytes as they are."""

import io
import struct
import zlib

import pyarrow as pa

from headwater.kernels.buffers import Strings
from headwater.sources.media import Description, MediaSource, attempt

_PILLOW_FORMATS = ("GIF", "BMP", "WEBP", "TIFF")
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_BARE_MARKERS = frozenset([0, 1, *range(0xD0, 0xDA), 0xFF])  # No length follows these.
_SCAN_MARKER, _END_OF_JPEG = 0xDA, b"\xff\xd9"
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNK, _PNG_SIZE = struct.Struct(">I4s"), struct.Struct(">II")


def _jpeg_size(data: bytes) -> tuple[int, int]:
    """Walks the segments before the pixels. Pillow sees a cut-off JPEG only by decoding it."""
    at, height, width = 2, 0, 0
    end = len(data) - 9
    while at < end and (data[at] == 0xFF or 0 <= (at := data.find(b"\xff", at)) < end):
        marker = data[at + 1]
        if marker == _SCAN_MARKER:
            if not height or not width:
                raise ValueError("it states no size")
            if data.rfind(_END_OF_JPEG, at) < 0:
                break
            return height, width
        if marker in _FRAME_MARKERS:
            height, width = data[at + 5] << 8 | data[at + 6], data[at + 7] << 8 | data[at + 8]
        at += 1 if marker in _BARE_MARKERS else 2 + (data[at + 2] << 8 | data[at + 3])
    raise ValueError("it ends too early")


def _png_size(data: bytes) -> tuple[int, int]:
    """Checks each chunk. Pillow does the same, and takes ten times as long over a small file."""
    at, kinds, view = len(_PNG_SIGNATURE), [b""], memoryview(data)
    while kinds[-1] != b"IEND":
        size, kind = _PNG_CHUNK.unpack_from(data, at) if at + _PNG_CHUNK.size <= len(data) else (0, b"")
        if (end := at + _PNG_CHUNK.size + size) + 4 > len(data):
            raise ValueError("it ends too early")
        if zlib.crc32(view[at + 4 : end]) != int.from_bytes(data[end : end + 4], "big"):
            raise ValueError("a checksum is wrong")
        at = end + 4
        kinds.append(kind)
    if kinds[1] != b"IHDR" or b"IDAT" not in kinds:
        raise ValueError("it lacks its header or its pixels")
    width, height = _PNG_SIZE.unpack_from(data, len(_PNG_SIGNATURE) + _PNG_CHUNK.size)
    if not width or not height:
        raise ValueError("it states no size")
    return height, width


def _describe(data: bytes) -> tuple[str, int, int]:
    """The format, whatever the suffix claims, and the height and width."""
    if data.startswith(b"\xff\xd8\xff"):
        return "jpeg", *_jpeg_size(data)
    if data.startswith(_PNG_SIGNATURE):
        return "png", *_png_size(data)
    from PIL import Image, UnidentifiedImageError

    try:
        image = Image.open(io.BytesIO(data), formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        raise ValueError(f"it has no header of JPEG, PNG, {', '.join(_PILLOW_FORMATS)}") from None
    with image:
        described = str(image.format).lower(), image.height, image.width
        # These have no checksums, so only their last pixels show that they are whole.
        image.seek(getattr(image, "n_frames", 1) - 1)
        image.load()
    return described


class ImageSource(MediaSource):
    feature = noun = "image"
    facts = {"format": pa.string(), "height": pa.int64(), "width": pa.int64()}

    def describe(self, contents: list[bytes], joined: Strings) -> list[Description]:
        return [attempt(_describe, it) for it in contents]
