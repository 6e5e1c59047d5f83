"""TransT's tracking loop. InT+TransT is the same loop, with a memory carried from frame to frame."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evaltrack.core.boxes import Boxes, Image, has_area
from evaltrack.core.errors import InputError
from evaltrack.trackers.base import BatchTracker, Prediction
from evaltrack.trackers.devices import autocast, choose_device, speed_up_linear_layers
from evaltrack.trackers.transt.architecture import TEMPLATE_CONTEXT, Circuits, Tracking
from evaltrack.trackers.transt.circuits import Memory
from evaltrack.trackers.transt.crops import Point, Window, crop, mean_colour
from evaltrack.trackers.transt.grid import overlaps
from evaltrack.trackers.transt.network import Network, Output
from evaltrack.trackers.transt.storage import load_network
from evaltrack.trackers.weights import resolve

log = logging.getLogger("evaltrack")

VOTE_OVERLAP = 0.5


@dataclass
class State:
    centre: Point
    size: Point
    fill: tuple[int, ...]
    template: Tensor
    window: Window  # the last one searched, in which `memory` lies
    memory: Memory | None


class TransT(BatchTracker[State]):
    """`weights` is a file, or a network that the tracker then owns. The keywords override its `Tracking`."""

    name = "transt"

    def __init__(
        self,
        weights: Path | str | Network | None = None,
        device: str = "auto",
        precision: str = "fp32",
        *,
        window_influence: float | None = None,
        min_size: float | None = None,
        exact_origin: bool | None = None,
        vote: bool | None = None,
        size_rate: float | None = None,
    ) -> None:
        changes = {name: value for name, value in locals().items() if name in vars(Tracking()) and value is not None}
        network = weights if isinstance(weights, Network) else load_network(resolve(self.name, weights).path)
        self._fit_circuits(network)
        network.backbone = network.backbone.folded()
        self.device = choose_device(device)
        self.precision = autocast(self.device, precision)
        self.network = network.eval().requires_grad_(False).to(self.device)
        if self.device.type == "cpu" and precision == "fp32":
            speed_up_linear_layers(network)
        self.architecture = network.architecture
        self.tracking = replace(network.architecture.tracking, **changes)
        hann = np.hanning(self.architecture.grid)
        self.hann = torch.from_numpy(np.outer(hann, hann).ravel())

    def _fit_circuits(self, network: Network) -> None:
        if network.circuits is not None:
            log.warning("transt leaves out the InT circuits in these weights; int_transt uses them.")
            network.remove_circuits()

    @torch.inference_mode()
    def start(self, frame: Image, box: Boxes) -> State:
        box = np.asarray(box, dtype=np.float64)
        if not has_area(box):
            raise InputError(f"The first box, {box.tolist()}, needs finite numbers and a width and height above 0.")
        centre, size, fill = box[:2] + box[2:] / 2, box[2:], mean_colour(frame)
        around = Window.around(centre, size, TEMPLATE_CONTEXT)
        search = Window.around(centre, size, self.architecture.search_context)
        circuits = self.network.circuits
        with self.precision():
            features = self.network.backbone(self._batch([crop(frame, around, self.architecture.template_size, fill)]))
            template = self.network.template_tokens(features, self._batch([around.crop_box(box)]))
            memory = None if circuits is None else circuits.start(self._batch([search.crop_box(box)]))
        return State(centre, size, fill, template, search, memory)

    @torch.inference_mode()
    def step(self, states: list[State], frames: list[Image]) -> list[Prediction]:
        windows = [Window.around(state.centre, state.size, self.architecture.search_context) for state in states]
        output = self._look(states, frames, windows)
        scores, boxes = self._choose(output)
        predictions = []
        for index, (state, frame, window) in enumerate(zip(states, frames, windows, strict=True)):
            self._move(state, window, boxes[index], frame)
            if output.memory is not None:
                state.memory = Memory(*(part[index : index + 1] for part in output.memory))
            predictions.append(Prediction(np.concatenate([state.centre - state.size / 2, state.size]), scores[index]))
        return predictions

    def _batch(self, arrays: list[Any]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).to(self.device, torch.float32)

    def _look(self, states: list[State], frames: list[Image], windows: list[Window]) -> Output:
        size = self.architecture.search_size
        crops = [crop(f, window, size, state.fill) for f, window, state in zip(frames, windows, states, strict=True)]
        memory = moves = None
        if self.network.circuits is not None:
            memory = Memory(*map(torch.cat, zip(*(state.memory for state in states), strict=True)))
            moves = self._batch([state.window.crop_box(new.box) for state, new in zip(states, windows, strict=True)])
        with self.precision():
            features = self.network.backbone(self._batch(crops))
            return self.network(torch.cat([state.template for state in states]), features, memory, moves)

    def _choose(self, output: Output) -> tuple[list[float], Boxes]:
        """The score and crop box of each sequence's best token, after the penalty for moving far."""
        scores, boxes = output.logits.softmax(dim=-1)[..., 0].cpu().double(), output.boxes.cpu().double()
        if not (scores.isfinite().all() and boxes.isfinite().all()):
            raise FloatingPointError("The network's output is not finite. Try --precision fp32.")
        influence = self.tracking.window_influence
        winners = torch.arange(len(scores)), (scores * (1 - influence) + self.hann * influence).argmax(dim=1)
        chosen = boxes[winners]
        if self.tracking.vote:
            agreement = overlaps(boxes, chosen[:, None])[0]
            votes = ((scores + 1e-9) * agreement * (agreement > VOTE_OVERLAP))[..., None]
            chosen = (votes * boxes).sum(dim=1) / votes.sum(dim=1)
        return scores[winners].tolist(), chosen.numpy()

    def _move(self, state: State, window: Window, crop_box: Boxes, frame: Image) -> None:
        tracking = self.tracking
        origin = window.origin if tracking.exact_origin else window.centre - window.side / 2
        size = (1 - tracking.size_rate) * state.size + tracking.size_rate * window.side * crop_box[2:]
        limit = frame.shape[1::-1]
        state.centre = np.clip(origin + window.side * crop_box[:2], 0, limit)
        state.size = np.maximum(np.minimum(size, limit), tracking.min_size)
        state.window = window


class InTTransT(TransT):
    name = "int_transt"

    def _fit_circuits(self, network: Network) -> None:
        if network.circuits is None:
            log.warning(
                "These weights have no InT circuits, so int_transt gives TransT's boxes. See `evaltrack train`."
            )
            network.add_circuits(Circuits())
