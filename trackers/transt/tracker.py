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
from evaltrack.trackers.transt.circuits import Memory
from evaltrack.trackers.transt.crops import Point, Window, crop, mean_colour
from evaltrack.trackers.transt.graphs import CudaRecorder, Replayed
from evaltrack.trackers.transt.inference import best_batch, prepare
from evaltrack.trackers.transt.network import Network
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
        circuits = self.network.circuits
        crops = self._crops([frame], [around], [fill], self.architecture.template_size)
        with self.precision():
            features = self.network.backbone(crops.to(self.device))
            template = self.network.template_tokens(features, self._batch([around.crop_box(box)]).to(self.device))
            memory = None if circuits is None else circuits.start(self._batch([search.crop_box(box)]).to(self.device))
        return State(centre, size, fill, template, search, memory)

    @torch.inference_mode()
    def step(self, states: list[State], frames: list[Image]) -> list[Prediction]:
        windows = [Window.around(state.centre, state.size, self.architecture.search_context) for state in states]
        # On a CPU, more at once only takes memory, and at int8 a batch would share one scale.
        most = self.batch if self.device.type == "cpu" else len(states)
        groups = (slice(first, first + most) for first in range(0, len(states), most))
        found = [each for group in groups for each in self._look(states[group], frames[group], windows[group])]
        predictions = []
        for state, frame, window, (score, box, memory) in zip(states, frames, windows, found, strict=True):
            self._move(state, window, box, frame)
            state.memory = memory
            predictions.append(Prediction(np.concatenate([state.centre - state.size / 2, state.size]), score))
        return predictions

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

    def _look(
        self, states: list[State], frames: list[Image], windows: list[Window]
    ) -> list[tuple[float, Boxes, Memory | None]]:
        """Each sequence's score, crop box and next memory."""
        crops = self._crops(frames, windows, [state.fill for state in states], self.architecture.search_size)
        inputs = [crops, torch.cat([state.template for state in states])]
        if self.network.circuits is not None:
            inputs += [self._batch([old.window.crop_box(new.box) for old, new in zip(states, windows, strict=True)])]
            inputs += map(torch.cat, zip(*(state.memory for state in states), strict=True))
        candidates, *memory = self._forward(*inputs)
        memories = [Memory(*(part[i : i + 1] for part in memory)) if memory else None for i in range(len(states))]
        return list(zip(*self._chooser.choose(candidates), memories, strict=True))

    def _candidates(self, crops: Tensor, template: Tensor, moves: Tensor | None = None, *parts: Tensor) -> list[Tensor]:
        """The candidates, and then the parts of the next memory: tensors alone, so that CUDA can record it."""
        network = self.network
        circuit_inputs = () if moves is None else (Memory(*parts), moves.to(self.device))
        with self.precision():
            features = network.backbone(crops.to(self.device))
            if self.device.type == "cpu" and network.can_defer and not self.tracking.vote:
                predict, memory = network.deferred(template, features, *circuit_inputs)
                candidates = self._chooser.contenders(predict, len(crops))
            else:
                logits, boxes, memory, _ = network(template, features, *circuit_inputs)
                candidates = as_candidates(logits, boxes)
        return [candidates, *(memory or ())]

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
