"""The innermost loops: sums[lane, row] of rows[term, row] × columns, for a tile that stays in the registers.

Columns come in 32-bit words, each with the next terms of one lane: columns[terms in a word × lane + term, word].
Further axes pass through.
"""

import halide as hl

from evaltrack.trackers.transt.compiled.jit import GUARDED

lane, row = hl.vars("lane row")


def of_words(rows: hl.Func, columns: hl.Func, width: hl.Expr | int) -> hl.Func:
    """For floats, or for 16-bit numbers."""
    parts, wide = (1, hl.f32) if rows.type().is_float() else (2, hl.i32)
    sums, rest, terms = hl.Func(), rows.args()[2:], hl.RDom([(0, parts), (0, width // parts)])
    column = wide(columns[parts * lane + terms.x, terms.y, *rest])
    sums[lane, row, *rest] = wide(0)
    sums[lane, row, *rest] += wide(rows[parts * terms.y + terms.x, row, *rest]) * column

    _in_registers(sums, terms).unroll(terms.y, 4 // parts, GUARDED)
    return sums


def of_bytes(rows: hl.Func, columns: hl.Func, width: hl.Expr | int, run: int) -> hl.Func:
    """For unsigned rows and signed columns.

    Within each `run` of terms, the words' first halves are added up in 16 bits, and their second halves likewise. The
    caller scales the columns so that these sums fit. Libraries cannot, so they widen every product, which is slower.
    """
    half, word, number = hl.vars("half word number")
    pairs, shorts, sums, rest = hl.Func(), hl.Func(), hl.Func(), rows.args()[2:]
    two, words, runs = hl.RDom([(0, 2)]).x, hl.RDom([(0, run // 4)]).x, hl.RDom([(0, 2), (0, width // run)])
    byte, pair = 2 * half + two, (half, word, row, *rest)
    product = hl.i16(rows[4 * word + byte % 4, row, *rest]) * hl.i16(columns[byte, word, *rest])
    pairs[pair] = shorts[half, number, row, *rest] = hl.i16(0)
    pairs[pair] = hl.saturating_add(pairs[pair], product)  # the form that x86 has an instruction for
    shorts[half, number, row, *rest] += pairs[half, run // 4 * number + words, row, *rest]
    sums[lane, row, *rest] = 0
    sums[lane, row, *rest] += hl.i32(shorts[2 * lane + runs.x, runs.y, row, *rest])

    _in_registers(sums, runs)
    shorts.compute_at(sums, runs.y).vectorize(half).unroll(row)
    shorts.update().reorder(half, row, words).vectorize(half).unroll(row)
    pairs.compute_at(shorts, row).vectorize(half)
    pairs.update().reorder(two, half).atomic(True).vectorize(two).vectorize(half)
    return sums


def _in_registers(sums: hl.Func, terms: hl.RDom) -> hl.Stage:
    """The `terms` along x share a word, and take one instruction."""
    update = sums.vectorize(lane).unroll(row).update().reorder(terms.x, lane, row, terms.y)
    return update.atomic().vectorize(terms.x).vectorize(lane).unroll(row)


def extended(rows: hl.ImageParam) -> hl.Func:
    """The last row fills up the last tile."""
    term, _, *rest = (hl.Var() for _ in range(rows.dimensions()))
    return hl.lambda_func(term, row, *rest, rows[term, hl.min(row, rows.height() - 1), *rest])


def rounded(positive: hl.Expr) -> hl.Expr:
    return hl.i16_sat(hl.i32(positive + 0.5))


def raised(value: hl.Expr, floor: hl.Expr) -> hl.Expr:
    """Unlike `hl.max`, it keeps a NaN, so that an overflow is reported and not taken for a result."""
    return hl.select(hl.strict_float(value < floor), floor, value)
