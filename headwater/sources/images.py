"""Image files, one row each, with their bytes as they are."""

import io
import struct
import zlib
from itertools import repeat

import numpy as np
import pyarrow as pa

from headwater.kernels import jpeg
from headwater.kernels.buffers import Strings
from headwater.sources.media import Description, MediaSource, attempt

_PILLOW_FORMATS = ("GIF", "BMP", "WEBP", "TIFF")
_JPEG_FAULTS = {jpeg.NO_SIZE: "it states no size", jpeg.CUT_OFF: "it ends too early"}
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_CHUNK, _PNG_SIZE = struct.Struct(">I4s"), struct.Struct(">II")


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
    """The format, whatever the suffix claims, and the height and width. Not for a JPEG."""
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
        heights, widths = np.empty((2, len(contents)), np.int64)
        jpeg.sizes(joined.data, joined.offsets, heights, widths)
        described: list[Description] = [*zip(repeat("jpeg"), heights.tolist(), widths.tolist())]
        for at in np.flatnonzero(heights <= 0).tolist():
            fault = _JPEG_FAULTS.get(heights[at])
            described[at] = ValueError(fault) if fault else attempt(_describe, contents[at])
        return described
