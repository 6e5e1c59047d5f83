"""Stand-ins written in Halide, which compiles them in memory for the processor at hand. They use one thread.

A Halide function gives first the arithmetic, then a schedule, which orders the loops and changes no value.
Its axes run from the innermost outwards, the reverse of PyTorch's order.
"""

from evaltrack.trackers.transt.compiled.attention import attend
from evaltrack.trackers.transt.compiled.layers import stand_in

__all__ = ["attend", "stand_in"]
