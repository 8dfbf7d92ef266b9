"""Matrix products, convolutions and attention."""

from __future__ import annotations

import math
from typing import Any

from ... import language
from ...language import Expression, Term, UntranslatableError, op, sample
from ...translation import Call
from ..table import listed, translates


@translates("linear")
def _linear(call: Call, input: Term, weight: Term, bias: Term | None = None) -> Expression:
    if weight.rank == 1:
        row = language.reshape(weight, (1, *weight.shape))
        return language.reshape(op("linear", input, row, bias), call.shape)
    return op("linear", input, weight, bias)


@translates("matmul linalg_matmul mm bmm mv")
def _matmul(
    call: Call, input: Term, other: Term | None = None, out_dtype: Any = None, **named: Term
) -> Expression:
    (other,) = [other] if other else named.values()
    return language.call("matmul", input, other, **({"result": call.dtype} if out_dtype else {}))


translates("dot vdot", is_formula=True)(_matmul)


@translates("addmm")
def _addmm(
    call: Call, input: Term, mat1: Term, mat2: Term, *, beta: Any = 1, alpha: Any = 1
) -> Expression:
    weight = language.call("transpose", mat2, 0, 1)
    if input.shape == call.shape[1:] and beta == 1 and alpha == 1:
        return op("linear", mat1, weight, input)
    call.require(op("linear", sample(mat1), sample(mat2, 2), sample(input)))
    product = language.call("matmul", mat1, mat2)
    return language.cast_like(_blend(input, product, beta, alpha), product)


@translates("baddbmm addmv", is_formula=True)
def _baddbmm(
    call: Call, input: Term, batch1: Term, batch2: Term, *, beta: Any = 1, alpha: Any = 1
) -> Expression:
    if call.name == "addmv" and input.dtype != batch1.dtype:  # PyTorch 2.10 casts the bias
        raise UntranslatableError
    call.require(op("linear", sample(batch1), sample(batch2, 2), sample(input)))
    return _blend(input, language.call("matmul", batch1, batch2), beta, alpha)


def _blend(bias: Term, product: Expression, beta: Any, alpha: Any) -> Expression:
    product = product if alpha == 1 else op("mul", product, alpha)
    if beta == 0:
        return product
    return op("add", bias if beta == 1 else op("mul", bias, beta), product)


@translates("grouped_mm", is_formula=True, is_random=True)
def _grouped_mm(call: Call, a: Term, b: Term, offs: Any, bias: Any, out_dtype: Any) -> Expression:
    result = {"result": call.dtype} if out_dtype else {}
    if bias or b.rank != 3 or 0 in (*a.shape, *b.shape):
        raise UntranslatableError
    if a.rank == 3:
        return language.call("matmul", a, b, **result)
    return _multiply_groups(call, a, b, offs, result)


def _multiply_groups(
    call: Call, a: Term, b: Term, ends: Term, result: dict[str, str]
) -> Expression:
    """The rows of `a` from ends[g - 1] to ends[g], times b[g].

    A graph's shapes cannot depend on values. So each group is padded to whole blocks of rows, and
    one batched product multiplies each block by its group's matrix. With blocks as long as the
    mean group, that is at most twice the arithmetic, however the rows are shared out.
    """
    rows, groups = a.shape[0], b.shape[0]
    block = (rows + groups - 1) // groups
    blocks = (rows + groups * (block - 1)) // block

    def vector(value: Expression, length: int = groups) -> Term:
        return call.let(value, "i64", (length,))

    def group_of(count: int, limits: Term) -> Term:
        places = language.along(language.call("arange", "DT_I64", count), 0, 2)
        passed = language.call("sum", op("ge", places, limits), (1,), False)
        return vector(op("minimum", passed, groups - 1), count)

    def select(x: Expression, places: Expression, count: int) -> Expression:
        return language.call("index_select", x, 0, op("clamp", places, 0, count - 1))

    ends = vector(language.cast(ends, "i64"))
    starts = vector(language.call("pad", ends, 0, 1, -1, 0))
    lengths = vector(op("floor_div", op("add", op("sub", ends, starts), block - 1), block))
    block_ends = vector(language.call("cumsum", lengths, 0))
    shifts = vector(op("sub", op("mul", op("sub", block_ends, lengths), block), starts))
    owners = group_of(blocks, block_ends)

    slots = language.reshape(language.call("arange", "DT_I64", blocks * block), (blocks, block))
    sources = op("sub", slots, language.along(select(shifts, owners, groups), 0, 2))
    padded = select(a, language.reshape(sources, (blocks * block,)), rows)
    # Experts' weights are stored transposed, and are copied in that order.
    matrices = language.permute(select(language.permute(b, (0, 2, 1)), owners, groups), (0, 2, 1))
    left = language.reshape(padded, (blocks, block, a.shape[1]))
    products = language.reshape(language.call("matmul", left, matrices, **result), (-1, b.shape[2]))
    moves = select(shifts, group_of(rows, ends), groups)
    return select(
        products, op("add", language.call("arange", "DT_I64", rows), moves), blocks * block
    )


@translates("outer ger")
def _outer(call: Call, input: Term, vec2: Term) -> Expression:
    return op("mul", language.reshape(input, (*input.shape, 1)), vec2)


@translates("tensordot", is_formula=True)
def _tensordot(call: Call, a: Term, b: Term, *dims: list[int]) -> Expression:
    pairs = {j % b.rank: i % a.rank for i, j in zip(*dims, strict=True)}
    left, right = list(range(a.rank)), [pairs.get(j, a.rank + j) for j in range(b.rank)]
    result = [label for label in left + right if label not in pairs.values()]
    return language.contraction(a, b, [left, right, result])


@translates("einsum", is_formula=True)
def _einsum(call: Call, equation: str, *operands: Any, path: Any = None) -> Expression:
    terms = list(operands[0] if isinstance(operands[0], list | tuple) else operands)
    sides, arrow, output = equation.replace(" ", "").partition("->")
    labels = [_labels(side, x.rank) for side, x in zip(sides.split(","), terms, strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(x for x in sides if x.isalpha() and sides.count(x) == 1))
    wanted = _labels(output, len(call.shape))
    x, own = terms[0], labels[0]
    for index in range(1, len(terms)):
        later = {*wanted, *(label for each in labels[index + 1 :] for label in each)}
        x, own = _summed(x, own, later | set(labels[index]))
        x, own = _product(x, own, *_summed(terms[index], labels[index], later | set(own)), later)
    x, own = _summed(x, own, set(wanted))
    return language.permute(x, [own.index(label) for label in wanted])


def _labels(subscripts: str, rank: int) -> list[str]:
    before, dots, after = subscripts.partition("...")
    hidden = rank - len(before) - len(after) if dots else 0
    labels = [*before, *(str(axis) for axis in range(-hidden, 0)), *after]
    if len(set(labels)) < len(labels):
        raise UntranslatableError
    return labels


def _summed(x: Term, labels: list[str], needed: set[str]) -> tuple[Term, list[str]]:
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    if not axes:
        return x, labels
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    kept = [label for label in labels if label in needed]
    return Term(language.call("sum", x, axes, False), x.dtype, shape), kept


def _product(
    a: Term, left: list[str], b: Term, right: list[str], needed: set[str]
) -> tuple[Term, list[str]]:
    sizes = dict(zip(left, a.shape, strict=True)), dict(zip(right, b.shape, strict=True))
    every = list(dict.fromkeys(left + right))
    result = [label for label in every if label in needed]
    shape = tuple(max(side.get(label, 0) for side in sizes) for label in result)
    if any(min(sizes[0][label], sizes[1][label]) > 1 for label in every if label not in needed):
        return Term(language.contraction(a, b, [left, right, result]), a.dtype, shape), result
    # With nothing to sum over, PyTorch multiplies, and so promotes.
    aligned = [
        language.reshape(
            language.permute(x, [own.index(label) for label in every if label in own]),
            [side.get(label, 1) for label in every],
        )
        for x, own, side in ((a, left, sizes[0]), (b, right, sizes[1]))
    ]
    product = op("mul", *aligned)
    if len(result) < len(every):
        axes = tuple(axis for axis, label in enumerate(every) if label not in needed)
        product = language.call("sum", product, axes, False)
    return Term(product, a.dtype, shape), result


def _window_options(groups: int, **given: Any) -> dict[str, Any]:
    """Those of a convolution's arguments that are not the default."""
    options: dict[str, Any] = {
        name: listed(values)
        for name, values in given.items()
        if set(listed(values)) != {0 if "padding" in name else 1}
    }
    return options | ({"groups": groups} if groups != 1 else {})


@translates("conv1d conv2d conv3d")
def _conv(
    call: Call,
    input: Term,
    weight: Term,
    bias: Term | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Expression:
    count = weight.rank - 2
    x = language.reshape(input, (1,) * (weight.rank - input.rank) + input.shape)
    dilation = listed(dilation, count)
    if padding == "same":
        for axis, (size, step) in enumerate(zip(weight.shape[2:], dilation, strict=True)):
            total = step * (size - 1)
            x = language.call("pad", x, axis + 2, total // 2, total - total // 2, 0)
    even = listed(0 if isinstance(padding, str) else padding, count)
    options = _window_options(groups, stride=listed(stride, count), padding=even, dilation=dilation)
    result = language.call("conv", x, weight, bias, **options)
    return result if input.rank == weight.rank else language.reshape(result, call.shape)


@translates("conv_transpose1d conv_transpose2d conv_transpose3d")
def _conv_transpose(
    call: Call,
    input: Term,
    weight: Term,
    bias: Term | None = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Expression:
    options = _window_options(
        groups, stride=stride, padding=padding, output_padding=output_padding, dilation=dilation
    )
    return language.call("conv_transpose", input, weight, bias, **options)


@translates("convolution")
def _convolution(call: Call, input: Term, weight: Term, bias: Any, *options: Any) -> Expression:
    stride, padding, dilation, is_transposed, output_padding, groups = options
    if is_transposed:
        slide = stride, padding, output_padding, groups, dilation
        return _conv_transpose(call, input, weight, bias, *slide)
    return _conv(call, input, weight, bias, stride, padding, dilation, groups)


@translates("scaled_dot_product_attention")
def _attention(
    call: Call,
    query: Term,
    key: Term,
    value: Term,
    attn_mask: Term | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: Any = None,
    enable_gqa: bool = False,
) -> Expression:
    if dropout_p:
        call.require(op("attention", *(sample(x, 4) for x in (query, key, value, attn_mask))))
        raise UntranslatableError
    batch, heads = call.shape[:-3], math.prod(call.shape[-3:-2])
    operands = [_with_batch(query, batch, heads)]
    shared = max(math.prod(x.shape[-3:-2]) for x in (key, value))
    operands += [_with_batch(x, batch, shared) for x in (key, value)]
    mask = _with_batch(attn_mask, batch) if attn_mask and len(batch) > 1 else attn_mask
    options: dict[str, Any] = {"causal": True} if is_causal else {}
    if scale is not None and not math.isclose(scale, query.shape[-1] ** -0.5, rel_tol=1e-12):
        options["scale"] = float(scale)
    result = language.call("attention", *operands, mask, **options)
    return result if len(batch) == 1 else language.reshape(result, call.shape)


def _with_batch(x: Term, batch: tuple[int, ...], heads: int = 0) -> Expression:
    """As [batch, heads, rows, columns], where `batch` stands for any number of axes."""
    own_heads, *matrix = (1, 1, *x.shape)[-3:]
    shape = (*batch, heads or own_heads, *matrix)
    whole = Term(language.expand(x, shape), x.dtype, shape)
    return language.reshape(whole, (math.prod(batch), *shape[-3:]))
