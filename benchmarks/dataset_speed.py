"""Times opening the training sets in each form, and reading frames against bare decoding.

python benchmarks/dataset_speed.py SCRATCH_FOLDER

The stand-ins have the real numbers of sequences. GOT-10k's zip and LMDB store also have the real number of files.
"""

import io
import sys
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import lmdb
import numpy as np

from evaltrack import open_dataset
from evaltrack.dataset_adapters.frames import ImageFiles

Files = Iterator[tuple[str, bytes]]


def got10k(sequences: int, frames: int, image: bytes = b"") -> Files:
    names = [f"GOT-10k_Train_{number:06d}" for number in range(1, sequences + 1)]
    for name in names:
        yield from ((f"train/{name}/{number:08d}.jpg", image) for number in range(1, frames + 1))
        yield from ((f"train/{name}/{file}", b"") for file in ("absence.label", "cover.label", "groundtruth.txt"))
    yield "train/list.txt", "\n".join(names).encode()


def trackingnet(chunk: int, frames: str) -> Files:
    for number in range(2511):
        yield f"anno/{chunk}v{number}_0.txt", b""
        yield frames.format(f"{chunk}v{number}_0"), b""


def build(path: Path, form: str, files: Files) -> Path:
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    if form == "zip":
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in files:
                archive.writestr(zipfile.ZipInfo(name), data)
        path.write_bytes(buffer.getbuffer())
    elif form == "lmdb":
        with lmdb.open(str(path), map_size=2**30, lock=False) as store, store.begin(write=True) as transaction:
            for name, data in files:
                transaction.put(name.encode(), data)
    else:
        for name, data in files:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    action(*arguments)
    return time.process_time() - start


def main(scratch: Path) -> None:
    noise = np.random.default_rng(0).integers(0, 255, (90, 160, 3), dtype=np.uint8)
    image = cv2.imencode(".jpg", cv2.resize(noise, (1280, 720)), [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    for form in ("folders", "zip", "lmdb"):
        root = build(scratch / f"frames.{form}", form, got10k(1, 20, image.tobytes()))
        frames = open_dataset(f"got10k-train={root}").sequences[0].frames
        assert isinstance(frames, ImageFiles)
        reading = seconds(list, map(frames.encoded, list(range(20)) * 50)) / 1000
        decoding = np.median([seconds(cv2.imdecode, image, cv2.IMREAD_COLOR_RGB) for _ in range(50)])
        print(f"A 1280×720 frame, {form}: read in {reading * 1e3:.3f} ms, decoded in {decoding * 1e3:.1f} ms")
        root = build(scratch / f"got10k.{form}", form, got10k(9335, 1 if form == "folders" else 150))
        print(f"GOT-10k train, {form}: opens in {seconds(open_dataset, f'got10k-train={root}'):.2f} s")
    for form, suffix, frames_at in (("zips", "", "zips/{}.zip"), ("lmdb", "_lmdb", "frames/{}/0.jpg")):
        root = scratch / f"trackingnet-{form}"
        for chunk in range(12):
            build(root / f"TRAIN_{chunk}{suffix}", form.replace("zips", "folders"), trackingnet(chunk, frames_at))
        print(f"TrackingNet train, {form}: opens in {seconds(open_dataset, f'trackingnet-train={root}'):.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
