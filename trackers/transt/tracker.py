"""TransT's tracking loop. InT+TransT is the same loop, with a memory carried from frame to frame."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evaltrack.core.boxes import Boxes, Image, as_first_box
from evaltrack.trackers.base import BatchTracker, Prediction
from evaltrack.trackers.devices import choose_device
from evaltrack.trackers.transt.architecture import TEMPLATE_CONTEXT, Circuits, Tracking
from evaltrack.trackers.transt.choice import Chooser, as_candidates
from evaltrack.trackers.transt.correlation import Anchor
from evaltrack.trackers.transt.crops import Point, Window, crop, mean_colour
from evaltrack.trackers.transt.graphs import CudaRecorder, Replayed
from evaltrack.trackers.transt.inference import best_batch, prepare
from evaltrack.trackers.transt.matching import Matching
from evaltrack.trackers.transt.network import Carried, Network
from evaltrack.trackers.transt.storage import load_network
from evaltrack.trackers.weights import resolve

log = logging.getLogger("evaltrack")


@dataclass
class State:
    centre: Point
    size: Point
    fill: tuple[int, ...]
    template: Tensor
    window: Window  # the last one searched, in which `memory` lies
    memory: Carried | None
    patches: tuple[Tensor, ...]  # with `matching`: the anchor's parts, and the recent target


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
        recent_rate: float | None = None,
    ) -> None:
        changes = {name: value for name, value in locals().items() if name in vars(Tracking()) and value is not None}
        network = weights if isinstance(weights, Network) else load_network(resolve(self.name, weights).path)
        self._fit_circuits(network)
        self.network, self.architecture = network, network.architecture
        self.tracking = replace(network.architecture.tracking, **changes)
        self.device = choose_device(device)
        self.precision = prepare(network, self.device, precision)
        self.batch = best_batch(self.architecture, self.device, precision)
        self.seconds_cropping = 0.0
        self._threads = torch.get_num_threads()
        self._chooser = Chooser(self.tracking, self.architecture.grid)
        self._forward: Callable[..., list[Tensor]] = self._candidates
        if self.device.type == "cuda":
            self._forward = Replayed(self._candidates, self.device, CudaRecorder(self.device))

    def _fit_circuits(self, network: Network) -> None:
        if network.circuits is not None:
            log.warning("transt leaves out the InT circuits in these weights; int_transt uses them.")
            network.remove_circuits()

    @torch.inference_mode()
    def start(self, frame: Image, box: Boxes) -> State:
        box = as_first_box(box)
        centre, size, fill = box[:2] + box[2:] / 2, box[2:], mean_colour(frame)
        around = Window.around(centre, size, TEMPLATE_CONTEXT)
        search = Window.around(centre, size, self.architecture.search_context)
        circuits, matching = self.network.circuits, self.network.matching
        crops = self._crops([frame], [around], [fill], self.architecture.template_size)
        with self.precision():
            features = self.network.backbone(crops.to(self.device))
            crop_box = self._batch([around.crop_box(box)]).to(self.device)
            template = self.network.template_tokens(features, crop_box)
            anchor = None if matching is None else matching.anchor(features, crop_box)
            memory = None if circuits is None else circuits.start(self._batch([search.crop_box(box)]).to(self.device))
        return State(centre, size, fill, template, search, memory, (*anchor, anchor.patch) if anchor else ())

    @torch.inference_mode()
    def step(self, states: list[State], frames: list[Image]) -> list[Prediction]:
        # On a CPU, more at once only takes memory, and in oneDNN's int8 a batch would share one scale.
        most = self.batch if self.device.type == "cpu" else len(states)
        groups = (slice(first, first + most) for first in range(0, len(states), most))
        return [each for group in groups for each in self._step_together(states[group], frames[group])]

    def _step_together(self, states: list[State], frames: list[Image]) -> list[Prediction]:
        windows = [self._next_window(state) for state in states]
        crops = self._crops(frames, windows, [state.fill for state in states], self.architecture.search_size)
        moves = self._batch([state.window.crop_box(new.box) for state, new in zip(states, windows, strict=True)])
        carried = zip(*((state.template, *state.patches, *(state.memory or ())) for state in states), strict=True)
        candidates, *outputs = self._forward(crops, moves, *map(torch.cat, carried))
        scores, boxes = self._chooser.choose(candidates)
        for state, window, box, frame in zip(states, windows, boxes, frames, strict=True):
            self._move(state, window, box, frame)
        if self.network.matching is not None:
            self._renew_patches(self.network.matching, states, outputs.pop(), scores)
        for state, *memory in zip(states, *(part.split(1) for part in outputs), strict=True):
            state.memory = tuple(memory) or None
        return [
            Prediction(np.concatenate([state.centre - state.size / 2, state.size]), score)
            for state, score in zip(states, scores, strict=True)
        ]

    def _next_window(self, state: State) -> Window:
        return Window.around(state.centre, state.size, self.architecture.search_context)

    def _batch(self, arrays: list[Any]) -> Tensor:
        return torch.from_numpy(np.stack(arrays)).float()

    def _crops(self, frames: list[Image], windows: list[Window], fills: list[tuple[int, ...]], size: int) -> Tensor:
        began = time.perf_counter()
        crops = torch.empty(len(frames), size, size, 3, dtype=torch.uint8, pin_memory=self.device.type == "cuda")
        pixels = crops.numpy()

        def cut(index: int) -> None:
            pixels[index] = crop(frames[index], windows[index], size, fills[index])

        with ThreadPoolExecutor(self._threads) as pool:  # it starts no thread until it is given work
            list((pool.map if min(self._threads, len(frames)) > 1 else map)(cut, range(len(frames))))
        self.seconds_cropping += time.perf_counter() - began
        return crops

    def _candidates(self, crops: Tensor, moves: Tensor, template: Tensor, *parts: Tensor) -> list[Tensor]:
        """The candidates, the next memory's parts and any descriptors: tensors alone, so that CUDA can record it."""
        network, descriptors, matches = self.network, [], None
        with self.precision():
            features = network.backbone(crops.to(self.device))
            if network.matching is not None:
                descriptors = [network.matching.describe(features)]
                matches, parts = network.matching(Anchor(*parts[:2]), parts[2], *descriptors), parts[3:]
            inputs = template, features, parts or None, moves.to(self.device), matches
            if self.device.type == "cpu" and network.can_defer and not self.tracking.vote:
                predict, memory = network.deferred(*inputs)
                candidates = self._chooser.contenders(predict, len(crops))
            else:
                logits, boxes, memory, _ = network(*inputs)
                candidates = as_candidates(logits, boxes)
        return [candidates, *(memory or ()), *descriptors]

    def _renew_patches(self, matching: Matching, states: list[State], descriptors: Tensor, scores: list[float]) -> None:
        sightings = []
        for state in states:  # by the box's own centre: the window's is rounded, which would make a small target drift
            side = self._next_window(state).side
            sightings.append(state.window.crop_box(np.array([*(state.centre - side / 2), side, side])))
        windows, rates = self._batch(sightings), self.tracking.recent_rate * self._batch(scores)
        recent = torch.cat([state.patches[-1] for state in states])
        recent = matching.renewed(recent, descriptors, windows.to(self.device), rates.to(self.device))
        for state, patch in zip(states, recent.split(1), strict=True):
            state.patches = (*state.patches[:-1], patch)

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
