"""Everything that is wrong with a sequence's labels and frames, where a run stops at the first fault."""

import re
from collections import Counter
from collections.abc import Iterator

from evaltrack.core.boxes import has_area
from evaltrack.core.errors import InputError
from evaltrack.core.wording import count_of
from evaltrack.dataset_adapters import images
from evaltrack.dataset_adapters.frames import ArchiveFrames, ImageFiles, ZipFrames
from evaltrack.dataset_adapters.sequence import Dataset, Frames, Sequence, count_mismatch
from evaltrack.dataset_adapters.video import VideoFrames


def describe_layout(dataset: Dataset) -> list[str]:
    """A line for each form in which frames were found."""
    forms = [_form(sequence.frames) for sequence in dataset.sequences]
    lines = []
    for form, count in Counter(forms).items():
        first = dataset.sequences[forms.index(form)].frames
        example = f", such as {first}" if isinstance(first, ImageFiles | VideoFrames) else ""
        lines.append(f"{count_of(count, 'sequence')} with {form}{example}")
    return lines


def _form(frames: Frames | None) -> str:
    if isinstance(frames, ArchiveFrames):
        return f"frames in {'zip' if isinstance(frames, ZipFrames) else frames.folder.archive.form} form"
    if isinstance(frames, ImageFiles):
        return "frames in folders"
    if isinstance(frames, VideoFrames):
        return "video files"
    return "annotations alone" if frames is None else "frames from the dataset's own code"


def check_sequence(sequence: Sequence, labels_hidden: bool, decode: bool) -> tuple[int, list[str]]:
    """The number of frames found, and the faults."""
    frames, rows, count = sequence.frames, None, 0
    faults: list[str] = []
    try:
        if isinstance(frames, ImageFiles):
            names, faults = frames.survey()
            count = len(names)
            faults += _damaged_files(frames, names, decode)
        elif frames is not None:
            count = sum(1 for _ in frames) if decode else len(frames)
    except InputError as error:
        faults.append(str(error))
    try:
        boxes = sequence.read_labels().boxes
        rows = None if labels_hidden else len(boxes)
        if not has_area(boxes).any():
            faults.append("Its ground truth has no box with a width and a height. Restore or correct it.")
    except InputError as error:
        faults.append(f"{error} (It has {count_of(count, 'frame')}.)" if count else str(error))
    if frames is not None and count and rows not in (None, count):
        faults.append(str(count_mismatch(frames, count, rows or 0)))
        if isinstance(frames, ImageFiles) and frames.first_number is None:
            faults += _likely_gaps(frames, rows or 0)
    return count, faults


def _damaged_files(frames: ImageFiles, names: list[str], decode: bool) -> Iterator[str]:
    for name in names:
        try:
            if decode:
                images.decode(frames.read(name), f"{frames.path}/{name}")
            elif frames.sizes([name]) == [0]:
                yield f"{frames.path}/{name} is empty. Restore it from the original."
        except InputError as error:
            yield str(error)


def _likely_gaps(frames: ImageFiles, rows: int) -> Iterator[str]:
    """A user's own frames may skip numbers. If there are too few, and filling the gaps would not make too many, say."""
    numbered = [(int(match[1]), name) for name in frames.names if (match := re.search(r"(\d+)\.\w+$", name))]
    if len(numbered) == len(frames) and len(frames) < numbered[-1][0] - numbered[0][0] + 1 <= rows:
        yield from frames.numbering_faults(numbered, numbered[0][0])
