"""The few frames that show a failure best."""

from dataclasses import dataclass

import numpy as np

from evaltrack.analysis.evaluation import Evaluation
from evaltrack.analysis.failures import EVENTS, LOOK_BACK, Loss
from evaltrack.core.boxes import Boxes, Image, enclosing_box, has_area
from evaltrack.dataset_adapters.sequence import count_mismatch
from evaltrack.scoring.engine import Oddities, read_runs

FRAMES = 5


@dataclass(frozen=True)
class Filmstrip:
    story: str
    frames: list[int]  # from 0
    images: list[Image]
    truth: Boxes  # NaN where the target is absent
    boxes: dict[int, Boxes]  # by tracker

    @property
    def view(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of a window in the frames' own shape that holds every box, with a margin."""
        size = np.array(self.images[0].shape[1::-1])
        boxes = np.concatenate([self.truth, *self.boxes.values()])
        boxes = boxes[has_area(boxes)].clip(-1e6, 1e6)
        corners = (
            np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) if len(boxes) else np.array([0 * size, size])
        )
        low, extent = enclosing_box(corners.clip(0, size)).reshape(2, 2)
        window = size * np.clip((1.3 * extent / size).max(), 0.4, 1)
        start = (low + (extent - window) / 2).clip(0, size - window)
        left, top, right, bottom = np.concatenate([np.floor(start), np.ceil(start + window)]).astype(int).tolist()
        return left, top, right, bottom


def filmstrip(evaluation: Evaluation, index: int, trackers: list[int]) -> Filmstrip | None:
    """Around the longest loss of the worst of `trackers`, or else its lowest overlap. None without frames."""
    sequence = evaluation.dataset.sequences[index]
    if sequence.frames is None:
        return None
    worst = min(trackers, key=lambda row: evaluation.sequence_scores[row, 0, index])
    failures, name = evaluation.failures.trackers[worst], evaluation.names[worst]
    runs = {
        row: next(read_runs(evaluation.trackers[row].results, sequence, evaluation.protocol, Oddities()))
        for row in trackers
    }
    losses = [loss for loss in failures.losses if (loss.sequence, loss.run) == (sequence.name, runs[worst][0] + 1)]
    if losses:
        loss = max(losses, key=lambda loss: loss.frames)
        moment, story = loss.start - 1, f"{name} {_describe(loss)}"
    else:
        moment = int(np.nan_to_num(failures.overlaps[sequence.name], nan=np.inf).argmin())
        story = f"{name} holds the target, most loosely at frame {moment + 1}"

    length = min(len(boxes) for _, boxes in runs.values())
    visible = np.flatnonzero(sequence.labels.visible[:moment])
    # Start from when the target was last seen, which may be long before.
    first = max(min(moment, visible[-1] if len(visible) else 0) - LOOK_BACK, 0)
    wanted = [first, (first + moment + 1) // 2, moment, moment + LOOK_BACK // 2, moment + 2 * LOOK_BACK]
    frames = sorted({min(frame, length - 1) for frame in wanted})
    if len(frames) < FRAMES:  # at either end of the sequence
        start = max(min(moment - FRAMES, length - 1 - 2 * (FRAMES - 1)), 0)
        frames = [min(start + (moment - start) % 2 + 2 * step, length - 1) for step in range(FRAMES)]
    try:
        images = [sequence.frames[int(frame)] for frame in frames]
    except IndexError:  # scoring reads no frames, so nothing has counted them yet
        raise count_mismatch(sequence.frames, len(sequence.frames), len(sequence.labels.boxes)) from None
    return Filmstrip(
        f"{sequence.name}: {story}",
        frames,
        images,
        np.where(sequence.labels.visible[frames, None], sequence.labels.boxes[frames], np.nan),
        {row: boxes[frames] for row, (_, boxes) in runs.items()},
    )


def _describe(loss: Loss) -> str:
    cause = f" after {' and '.join(EVENTS[event] for event in loss.preceded_by)}" if loss.preceded_by else ""
    end = "never recovers" if loss.recovered_after is None else f"recovers {loss.recovered_after} frames later"
    return f"loses the target at frame {loss.start} (a {loss.kind}{cause}) and {end}"
