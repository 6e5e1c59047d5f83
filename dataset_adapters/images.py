"""The one image decoder: whatever the store, the same bytes give the same pixels."""

import io
import logging
import struct
from functools import cache
from typing import cast

import numpy as np

from evaltrack.core.boxes import Image
from evaltrack.core.errors import InputError

log = logging.getLogger("evaltrack")

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
MAX_PIXELS = 80_000_000  # 8K video has 33 million
MAX_BYTES = 256 * 2**20
_EXIF_ORIENTATION = 0x0112
_JPEG_FRAME_HEADERS = {0xFFC0, 0xFFC2}
_JPEG_PLAIN_SEGMENTS = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, 0xFFE0, *range(0xFFE2, 0xFFF0)}  # not FFE1, which has EXIF


def decode(data: bytes, source: object) -> Image:
    """Three-channel RGB, with the pixels as stored: an EXIF rotation is not applied. `source` is for messages."""
    import cv2

    if not _is_plain_jpeg(data):
        _check_header(data, source)
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{source} is truncated or damaged. Restore it from the original.")
    return cast(Image, image)


def _is_plain_jpeg(data: bytes) -> bool:
    """Within the limit, and without EXIF. Pillow's look at the header would cost a tenth of a small frame's time."""
    position = 2
    while data.startswith(b"\xff\xd8") and position + 9 <= min(len(data), 2**16):
        marker, length, height, width = struct.unpack_from(">HHxHH", data, position)
        if marker not in _JPEG_PLAIN_SEGMENTS:
            return marker in _JPEG_FRAME_HEADERS and height * width <= MAX_PIXELS
        position += 2 + length
    return False


def _check_header(data: bytes, source: object) -> None:
    import PIL.Image

    too_large = f"{source} has more than {MAX_PIXELS:,} pixels, which is the limit for a frame. Scale it down."
    try:
        with PIL.Image.open(io.BytesIO(data)) as header:
            if header.width * header.height > MAX_PIXELS:
                raise InputError(too_large)
            if "exif" in header.info and header.getexif().get(_EXIF_ORIENTATION, 1) > 1:
                _warn_of_rotation(str(source).replace("\\", "/").rpartition("/")[0])
    except PIL.Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except (OSError, ValueError, SyntaxError, TypeError, struct.error) as error:
        fault = "damaged, or not an image" if data else "empty"
        raise InputError(f"{source} is {fault}. Restore it from the original.") from error


@cache  # once for each folder
def _warn_of_rotation(folder: str) -> None:
    log.warning(f"Frames in {folder} carry an EXIF rotation. It is ignored: boxes refer to the pixels as stored.")
