"""Writes frames as H.264 in MP4, which every browser plays. OpenCV cannot, so this takes PyAV, the `video` extra."""

import math
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from evaltrack.core.boxes import Image
from evaltrack.core.errors import InputError
from evaltrack.core.files import atomic_path

BT709 = 1  # FFmpeg's code for these primaries and this matrix
SRGB = 13  # and for this transfer curve


def write_movie(frames: Iterable[Image], path: Path, rate: Fraction) -> int:
    """Returns the number of frames. Any of another size are scaled to the first one's."""
    count = 0
    try:
        with atomic_path(path.absolute()) as scratch, av.open(scratch, "w", "mp4", {"movflags": "faststart"}) as file:
            stream = file.add_stream("libx264", rate, {"preset": "veryfast", "crf": "20"})
            codec = stream.codec_context
            codec.pix_fmt, codec.colorspace, codec.color_primaries, codec.color_trc = "yuv420p", BT709, BT709, SRGB
            for count, image in enumerate(map(_even, frames), 1):
                if count == 1:
                    codec.height, codec.width = image.shape[:2]
                frame = av.VideoFrame.from_ndarray(image, "rgb24")
                frame = frame.reformat(codec.width, codec.height, "yuv420p", dst_colorspace="ITU709")
                file.mux(stream.encode(frame))
            if not count:
                raise InputError(f"There are no frames to write to {path}.")
            file.mux(stream.encode())
    except av.FFmpegError as error:
        raise InputError(f"Cannot write the video {path}: {error.strerror}.") from error
    return count


def _even(image: Image) -> Image:
    """Browsers need colour at half resolution, and that needs even sides. Padding leaves every pixel in its place."""
    height, width = image.shape[:2]
    return np.pad(image, [(0, height % 2), (0, width % 2), (0, 0)], "edge") if height % 2 or width % 2 else image


def frame_rate(path: Path) -> Fraction | None:
    """The rate that a video states, unless its frames' times say otherwise, as in many screen recordings."""
    count, first, last = 0, math.inf, -math.inf
    try:
        with av.open(path.absolute(), metadata_errors="ignore") as file:
            stream = file.streams.video[0]
            for packet in file.demux(stream):
                count += packet.size > 0
                if packet.pts is not None:
                    first, last = min(first, packet.pts), max(last, packet.pts)
            stated, tick = stream.average_rate or stream.guessed_rate, stream.time_base
    except av.FFmpegError:
        return None
    if not (tick and last > first):
        return stated
    measured = (count - 1) / (int(last - first) * tick)
    return stated if stated and abs(stated / measured - 1) < 0.1 else measured
