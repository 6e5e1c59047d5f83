"""CUDA graphs: a step's hundreds of kernels are recorded once for each batch size, and then launched as one."""

from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[[], list[Tensor]]
BATCH_MULTIPLE = 8


class CudaRecorder:
    """Turns a step into a replay of it, which reads and writes the same tensors every time."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.pool = device, torch.cuda.graph_pool_handle()  # replays never overlap, so they share memory

    def __call__(self, step: Step) -> Step:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.device)
        with torch.cuda.device(self.device):
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                step()  # libraries set themselves up at their first call, which cannot be recorded
            with torch.cuda.graph(graph, self.pool, stream, capture_error_mode="thread_local"):
                outputs = step()

        def replay() -> list[Tensor]:
            with torch.cuda.device(self.device):
                graph.replay()
            return outputs

        return replay


class Replayed:
    """Calls a function of batches, whose rows do not affect each other, through recordings at a few batch sizes."""

    def __init__(
        self, function: Callable[..., list[Tensor]], device: torch.device, record: Callable[[Step], Step]
    ) -> None:
        self.function, self.device, self.record = function, device, record
        self.recordings: dict[int, tuple[list[Tensor], Step]] = {}

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        count = len(inputs[0])
        rows = min(1 << (count - 1).bit_length(), count + -count % BATCH_MULTIPLE)
        if rows not in self.recordings:
            fixed = [given[:1].to(self.device).expand(rows, *given.shape[1:]).clone() for given in inputs]
            self.recordings[rows] = fixed, self.record(lambda: self.function(*fixed))
        buffers, replay = self.recordings[rows]
        for buffer, given in zip(buffers, inputs, strict=True):
            buffer[:count].copy_(given, non_blocking=True)
        return [output[:count].clone() for output in replay()]  # the next replay overwrites them
