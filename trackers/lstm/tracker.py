"""The tracking loop of the recurrent regressor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evaltrack.core.boxes import Boxes, Image, as_first_box
from evaltrack.core.errors import InputError
from evaltrack.trackers.base import BatchTracker, Prediction
from evaltrack.trackers.devices import autocast, choose_device
from evaltrack.trackers.lstm.architecture import CROPS
from evaltrack.trackers.lstm.network import Network, load_network
from evaltrack.trackers.transt.architecture import TEMPLATE_CONTEXT
from evaltrack.trackers.transt.correlation import Anchor
from evaltrack.trackers.transt.crops import Point, Window, crop, mean_colour
from evaltrack.trackers.weights import resolve

SMALLEST = 4.0  # width or height, in pixels


@dataclass
class State:
    centre: Point
    size: Point
    fill: tuple[int, ...]
    anchor: Anchor
    previous: Tensor  # the last frame's features around its box
    window: Window  # the next to search
    move: Boxes  # that window within the last
    memory: Tensor
    age: int = 0


class Lstm(BatchTracker[State]):
    """`weights` is a file, or a network that the tracker then owns."""

    def __init__(
        self,
        weights: Path | str | Network | None = None,
        device: str = "auto",
        precision: str = "fp32",
        *,
        size_rate: float = 0.4,
        inertia: float = 10.0,
        reset_every: int = 32,
    ) -> None:
        for name, value, low, high in (
            ("size_rate", size_rate, 0, 1),
            ("inertia", inertia, 0, 1000),
            ("reset_every", reset_every, 1, 10**9),
        ):
            if not (isinstance(value, int | float) and low <= value <= high):
                raise InputError(f"lstm's {name} must be a number from {low} to {high}, not {value!r}.")
        self.size_rate, self.inertia, self.reset_every = size_rate, inertia, reset_every
        network = weights if isinstance(weights, Network) else load_network(resolve("lstm", weights).path)
        network.backbone = network.backbone.folded()
        self.device = choose_device(device)
        self.precision = autocast(self.device, precision)
        self.network = network.eval().requires_grad_(False).to(self.device)

    @torch.inference_mode()
    def start(self, frame: Image, box: Boxes) -> State:
        box = as_first_box(box)
        centre, size, fill = box[:2] + box[2:] / 2, box[2:], mean_colour(frame)
        around = Window.around(centre, size, TEMPLATE_CONTEXT)
        with self.precision():
            tokens = self._embed([crop(frame, around, CROPS.template_size, fill)])
            anchor = self.network.anchor(tokens, self._batch([around.crop_box(box)]))
        window, memory = _window(centre, size), self.network.blank_memory(1)
        return State(centre, size, fill, anchor, anchor.patch, window, window.crop_box(window.box), memory)

    @torch.inference_mode()
    def step(self, states: list[State], frames: list[Image]) -> list[Prediction]:
        network, pairs = self.network, list(zip(states, frames, strict=True))
        anchor = Anchor(*map(torch.cat, zip(*(state.anchor for state in states), strict=True)))
        memory = torch.cat([state.memory for state in states])
        with self.precision():
            tokens = self._embed([crop(frame, state.window, CROPS.search_size, state.fill) for state, frame in pairs])
            cells = network.compare(anchor, torch.cat([state.previous for state in states]), tokens)
        output = network(cells, anchor.size, self._batch([state.move for state in states]), memory, self.inertia)
        boxes = output.box.cpu().double().numpy()
        if not np.isfinite(boxes).all():
            raise FloatingPointError("The network's output is not finite. Try --precision fp32.")

        for (state, frame), box in zip(pairs, boxes, strict=True):
            self._move(state, box, frame)
        previous = network.previous(tokens, self._batch([state.move for state in states]))
        for state, patch, memory in zip(states, previous.split(1), output.memory.split(1), strict=True):
            state.previous, state.age = patch, state.age + 1
            state.memory = memory if state.age % self.reset_every >= 1 else network.blank_memory(1)
        return [
            Prediction(np.concatenate([state.centre - state.size / 2, state.size]), confidence)
            for state, confidence in zip(states, output.confidence.tolist(), strict=True)
        ]

    def _batch(self, arrays: list[Any]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(self.device, torch.float32)

    def _embed(self, crops: list[Image]) -> Tensor:
        return self.network.embed(self.network.backbone(self._batch(crops)))

    def _move(self, state: State, crop_box: Boxes, frame: Image) -> None:
        old, limit = state.window, frame.shape[1::-1]
        size = state.size + self.size_rate * (old.side * crop_box[2:] - state.size)
        state.centre = np.clip(old.origin + old.side * crop_box[:2], 0, limit)
        state.size = np.maximum(np.minimum(size, limit), SMALLEST)
        state.window = new = _window(state.centre, state.size)
        # By the box's own centre: the window's is rounded to pixels, which would make a small target drift.
        state.move = old.crop_box(np.array([*(state.centre - new.side / 2), new.side, new.side]))


def _window(centre: Point, size: Point) -> Window:
    return Window.around(centre + 0.5, size, CROPS.search_context)  # a window's origin is rounded down
