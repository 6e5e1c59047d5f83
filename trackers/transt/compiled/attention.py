"""Attention for a tile of queries at a time, whose scores never leave the cache. Scores are powers of two."""

import math

import halide as hl
import torch
from torch import Tensor

from evaltrack.trackers.transt.attention import packed_attention
from evaltrack.trackers.transt.compiled import powers
from evaltrack.trackers.transt.compiled.jit import GUARDED, LANES, ROUNDED_UP, kernel
from evaltrack.trackers.transt.compiled.sums import extended, of_bytes, of_words, rounded

FLOAT_QUERIES, WHOLE_QUERIES, ROWS = 3 * LANES, 2 * LANES, 4  # of a tile; its rows are keys, or the values' channels
WIDEST_HEAD = 128  # wider ones take long to compile
RUN = 32  # of `of_bytes`
WEIGHT_BITS = 13  # the rest of a sum's 31 bits are shared by the count of keys and the values' levels
MOST_WHOLE_KEYS = 2560  # which leaves 100 levels

x, part, channel, token, query, word, tile, head, sequence = (hl.Var() for _ in range(9))
each = head, sequence


def attend(query: Tensor, key: Tensor, value: Tensor, dropout_p: float = 0, int8: bool = False) -> Tensor:
    count, width = key.shape[-2:]
    if width % ROWS or width > WIDEST_HEAD:
        return packed_attention(query, key, value)
    read, whole = torch.empty_like(query), int8 and width % RUN == count % 2 == 0 and count <= MOST_WHOLE_KEYS
    _attend(query.numpy(), key.numpy(), value.numpy(), out=read.numpy(), width=width, whole=whole)
    return read


@kernel
def _attend(queries: hl.ImageParam, keys: hl.ImageParam, values: hl.ImageParam, width: int, whole: bool) -> hl.Func:
    """If `whole`, the scores are products of bytes, and the weights and values are 16-bit numbers, two to a word."""
    count, parts, at_once = keys.height(), 2 if whole else 1, WHOLE_QUERIES if whole else FLOAT_QUERIES
    asked, scores, best, weights, held, read, result = hl.funcs("asked scores best weights held read result")
    asked[query, channel, *each] = _packed(queries, result, tile)[channel, query, *each] * hl.f32(
        width**-0.5 / math.log(2)
    )
    if whole:
        products, gain = _byte_scores(asked, keys, width, result)
        most = hl.min((2 ** (31 - WEIGHT_BITS) - 1) // count, 2**15 - 1)
        levels, low, step = _levels(values, most, result)
    else:
        products, levels = of_words(_packed(keys, result, head), asked, width), values

    scores[query, token, *each] = products[query, token, *each]
    best[query, *each], tokens = scores[query, 0, *each], hl.RDom([(0, count)]).x
    best[query, *each] = hl.max(best[query, *each], scores[query, tokens, *each])
    gap = hl.f32(scores[query, parts * token + part, *each] - best[query, *each])
    weight = rounded(powers.rough(gap, gain, WEIGHT_BITS)) if whole else powers.close(gap)
    weights[part, query, token, *each] = weight

    # The values, in the order in which tiles read them.
    held[part, channel, token, word, *each] = levels[ROWS * word + channel, parts * token + part, *each]
    rows = hl.lambda_func(x, channel, *each, held[x % parts, channel % ROWS, x // parts, channel // ROWS, *each])
    ones = hl.lambda_func(x, channel, *each, hl.cast(weight.type(), 1))
    weighted, total = (of_words(factors, _in_words(weights, parts), count) for factors in (rows, ones))
    mean = weighted[query, channel, *each] * (1 / hl.f32(total[query, 0, *each]))
    read[query, channel, *each] = mean * step[channel, *each] + low[channel, *each] if whole else mean
    result[channel, query, *each] = read[query, channel, *each]

    result.bound(channel, 0, width).split(query, tile, query, at_once, GUARDED).never_partition_all()
    result.vectorize(channel, ROWS)
    held.compute_at(result, head).reorder(word, token).unroll(part).vectorize(channel).unroll(word)
    for stage in asked, scores, best, weights, read:
        stage.compute_at(result, tile).hoist_storage(result, head).bound_extent(query, at_once).vectorize(query)
    products.compute_at(scores.unroll(token, ROWS, ROUNDED_UP), token)
    best.update().reorder(query, tokens).vectorize(query)
    weights.unroll(part)
    total.compute_at(result, tile)
    weighted.compute_at(read.unroll(channel, ROWS), channel)
    return result


def _byte_scores(asked: hl.Func, keys: hl.ImageParam, width: int, result: hl.Func) -> tuple[hl.Func, hl.Expr]:
    """The scores, and their unit for each query. The keys' offsets are left out, which changes no softmax."""
    levels, _, step = _levels(keys, 255, result)
    rows = hl.lambda_func(channel, token, *each, hl.u8_sat(levels[channel, token, *each]))
    scaled = hl.lambda_func(query, channel, *each, asked[query, channel, *each] * step[channel, *each])
    heaviest = [  # each 16-bit sum at its worst: keys of 255 wherever the query has one sign
        sum(hl.max(sign * scaled[query, c, *each], 0) for c in range(first, first + RUN) if c % 4 // 2 == half)
        for first in range(0, width, RUN)
        for half in (0, 1)
        for sign in (1, -1)
    ]
    gain, columns = hl.funcs("gain columns")
    gain[query, *each] = hl.max(hl.f32(1e-30), *heaviest) / (2**15 // 255 - RUN // 4)  # less the rounding
    level = hl.round(scaled[query, 4 * word + part, *each] * (1 / gain[query, *each]))
    columns[part, query, word, *each] = hl.i8(level)

    rows.compute_at(result, head).vectorize(channel)
    gain.compute_at(result, tile).vectorize(query)
    columns.compute_at(result, tile).unroll(part).vectorize(query)
    return of_bytes(rows, _in_words(columns, 4), width, RUN), gain[query, *each]


def _levels(tokens: hl.ImageParam, most: hl.Expr | int, result: hl.Func) -> tuple[hl.Func, hl.Func, hl.Func]:
    """Each channel as whole numbers from 0 to `most`, with its least value and its step."""
    ends, low, step, levels = (hl.Func() for _ in range(4))
    along, at = hl.RDom([(0, tokens.height())]).x, (channel, *each)
    value = tokens[channel, along, *each]
    ends[at] = (tokens[channel, 0, *each],) * 2
    ends[at] = hl.min(ends[at][0], value), hl.max(ends[at][1], value)
    low[at], step[at] = ends[at][0], hl.max(ends[at][1] - ends[at][0], hl.f32(1e-20)) / most
    levels[channel, token, *each] = rounded((extended(tokens)[channel, token, *each] - low[at]) * (1 / step[at]))

    ends.compute_at(result, head).vectorize(channel).update().reorder(channel, along).vectorize(channel)
    step.compute_at(result, head).vectorize(channel)
    return levels, low, step


def _packed(tokens: hl.ImageParam, result: hl.Func, loop: hl.Var) -> hl.Func:
    """A copy of the tokens that one turn of `loop` needs, without the other heads' channels between them."""
    copy = hl.lambda_func(channel, token, *each, extended(tokens)[channel, token, *each])
    return copy.compute_at(result, loop).vectorize(channel)


def _in_words(columns: hl.Func, parts: int) -> hl.Func:
    return hl.lambda_func(x, word, *each, columns[x % parts, x // parts, word, *each])
