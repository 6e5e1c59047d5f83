"""Stand-ins for PyTorch's fused attention, for inference on x86 processors."""

import math

import torch
from torch import Tensor
from torch.nn import functional

SCORES_AT_ONCE = 2**20  # of attention; more would leave the cache
BF16_OCTAVE, BF16_ONE = 128, 127 * 128  # read as integers, the bits of bf16 numbers rise by 128 for each doubling
LARGEST_SCORE, LARGEST_SCORE_BITS = 100 * BF16_OCTAVE, 0x4648  # bf16 spans 127 octaves each way, and the sums need room


def packed_attention(query: Tensor, key: Tensor, value: Tensor, dropout_p: float = 0) -> Tensor:
    """Interleaved with the other heads', one head's keys and values would evict each other from the cache."""
    return functional.scaled_dot_product_attention(query.contiguous(), key.contiguous(), value.contiguous())


def bf16_attention(query: Tensor, key: Tensor, value: Tensor, dropout_p: float = 0) -> Tensor:
    """PyTorch's fused attention makes no use of AVX-512's bf16 instructions; its matrix products do."""
    key = key - key.mean(dim=-2, keepdim=True)  # the same softmax, from smaller scores
    key *= query.shape[-1] ** -0.5 * BF16_OCTAVE / math.log(2)
    bounded = _longest(query) * _longest(key) < LARGEST_SCORE
    queries, keys, values = (part.bfloat16().contiguous().flatten(0, 1) for part in (query, key, value))
    heads = math.gcd(len(queries), max(1, SCORES_AT_ONCE // (query.shape[-2] * key.shape[-2])))
    # Every group of heads reuses this, which keeps it in the cache.
    scores = queries.new_empty(heads, query.shape[-2], key.shape[-2])
    bits = scores.view(torch.int16)
    read, sums = torch.empty_like(queries), queries.new_empty(queries.shape[:2])
    groups = (whole.split(heads) for whole in (queries, keys.mT, values, read, sums))
    for some_queries, some_keys, some_values, some_read, some_sums in zip(*groups, strict=True):
        torch.bmm(some_queries, some_keys, out=scores)
        if bounded or _is_in_range(scores):
            # Schraudolph's exponential (1999) writes an exponent into a number's bits. It errs by ±3% and a factor.
            weights = bits.copy_(scores).add_(BF16_ONE).view(torch.bfloat16)
        else:
            weights = scores.mul_(math.log(2) / BF16_OCTAVE).softmax(dim=-1)
        torch.sum(weights, dim=-1, out=some_sums)
        torch.bmm(weights, some_values, out=some_read)
    return read.float().div_(sums.float()[..., None]).view(query.shape)


def _longest(vectors: Tensor) -> float:
    return float(torch.linalg.vector_norm(vectors.transpose(1, 2), dim=-1).amax())  # in the order of the memory


def _is_in_range(scores: Tensor) -> bool:
    """Signed, the greatest bits are the highest score's, and unsigned the lowest's. Integers compare faster."""
    bits = scores.view(torch.int16).numpy()
    return max(bits.max(), bits.view("uint16").max() & 0x7FFF) < LARGEST_SCORE_BITS
