"""Writes footage in each benchmark's layout."""

import zipfile
from dataclasses import dataclass

import cv2
import lmdb
import numpy as np


@dataclass
class Clip:
    frames: list  # RGB arrays
    boxes: np.ndarray


def moving_square(length=6, shade=40):
    """A white square that moves 2 pixels a frame. The background's red is `shade`, and its green 4 × the index."""
    frames, boxes = [], []
    for index in range(length):
        frame = np.full((48, 96, 3), (shade, 4 * index, 0), np.uint8)
        frame[16:32, 8 + 2 * index : 24 + 2 * index] = 255
        frames.append(frame)
        boxes.append([8 + 2 * index, 16, 16, 16])
    return Clip(frames, np.array(boxes, float))


def index_of(frame):
    return round(int(frame[2, 2, 1]) / 4)


def encode(frame, suffix=".jpg"):
    return cv2.imencode(suffix.lower(), frame[..., ::-1])[1].tobytes()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def rows(boxes, separator=","):
    return "".join(separator.join(f"{value:g}" for value in box) + "\n" for box in boxes)


def write_frames(folder, frames, pattern="{:08d}.jpg", first=1):
    for number, frame in enumerate(frames, first):
        path = folder / pattern.format(number)
        write(path, encode(frame, path.suffix))


def write_video(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 30, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return path


def write_zip(path, members, level=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=level) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def files_of(root):
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in sorted(root.rglob("*")) if path.is_file()}


def write_lmdb(path, files):
    """A store as other people's scripts build it."""
    path.mkdir(parents=True)
    with lmdb.open(str(path), lock=False, sync=False) as store, store.begin(write=True) as transaction:
        for name, content in files.items():
            transaction.put(name.encode(), content)
    return path


def folder(root, clips):
    for name, clip in clips.items():
        write_frames(root / name, clip.frames, "{}.png")
        write(root / name / "groundtruth.txt", rows(clip.boxes))
    return root


def lasot(root, clips, nested=True):
    for name, clip in clips.items():
        home = root / name.rpartition("-")[0] / name if nested else root / name
        write_frames(home / "img", clip.frames)
        write(home / "groundtruth.txt", rows(clip.boxes))
        for flags in ("full_occlusion.txt", "out_of_view.txt"):
            write(home / flags, ",".join("0" * len(clip.frames)))
    return root


def got10k(root, clips, split):
    names = [f"GOT-10k_{split.capitalize()}_{number:06d}" for number in range(1, len(clips) + 1)]
    write(root / split / "list.txt", "\n".join(names))
    for name, clip in zip(names, clips, strict=True):
        home = root / split / name
        write_frames(home, clip.frames)
        write(home / "groundtruth.txt", rows(clip.boxes[:1] if split == "test" else clip.boxes))
        if split != "test":
            for label, value in (("cover", 8), ("absence", 0), ("cut_by_image", 0)):
                write(home / f"{label}.label", f"{value}\n" * len(clip.frames))
            size = clip.frames[0].shape[1::-1]
            write(home / "meta_info.ini", f"[METAINFO]\nbegin: 00:00:01\nobject_class: tile\nresolution: {size}\n")
    return root


def trackingnet(root, clips, chunk="TEST", zipped=True):
    for name, clip in clips.items():
        write(root / chunk / "anno" / f"{name}.txt", rows(clip.boxes[:1] if chunk == "TEST" else clip.boxes))
        if zipped:
            members = {f"{index}.jpg": encode(frame) for index, frame in enumerate(clip.frames)}
            write_zip(root / chunk / "zips" / f"{name}.zip", dict(sorted(members.items())))
        else:
            write_frames(root / chunk / "frames" / name, clip.frames, "{}.jpg", first=0)
    return root
