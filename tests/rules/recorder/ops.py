"""The ops of model.h, and the operands on which each is tried."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from . import kinds

Shape = tuple[int, ...]

MAX_EXHAUSTED = 3  # operands of an op that is tried on every combination


@dataclass(frozen=True)
class Operand:
    shape: Shape = (4, 4)  # when it is a tensor of rank 1 or more; empty if it never is
    scalar: bool = False  # whether it may be 0-d
    literal: bool = False
    optional: bool = False
    usual: tuple[str, ...] = ()  # what a program would pass, if not a number to compute on
    delicate: bool = False  # some values would raise, as a zero divisor does
    is_dtype: bool = False  # a dtype argument, not a tensor

    def choices(self, dtypes: tuple[str, ...], weak_dtypes: tuple[str, ...]) -> list[str]:
        if self.is_dtype:
            return list(kinds.DTYPES)
        forms = [False] * bool(self.shape) + [True] * self.scalar
        result = [
            kinds.kind_of(dtype, scalar=scalar, weak=weak)
            for weak in (False, True)
            for scalar in forms
            for dtype in (weak_dtypes if weak else dtypes)
        ]
        return result + list(kinds.LITERALS) * self.literal + [kinds.ABSENT] * self.optional


def _optional(operand: Operand) -> Operand:
    return replace(operand, optional=True)


def _each(names: str, *operands: Operand) -> dict[str, tuple[Operand, ...]]:
    return dict.fromkeys(names.split(), operands)


DTYPE = Operand(is_dtype=True)
MATRIX = Operand()
VECTOR = Operand((4,))
SIGNAL = Operand((4, 4, 4))
IMAGE = Operand((4, 4, 4, 4))
HEADS = Operand((1, 4, 4, 8))
TENSOR = Operand(scalar=True)
VALUE = Operand(scalar=True, literal=True)
DELICATE = replace(VALUE, delicate=True)
CONDITION = replace(VALUE, usual=("bool",))
PROBABILITY = Operand(delicate=True)
INDICES = Operand(usual=("i32", "i64"), delicate=True)
ROWS = replace(INDICES, shape=(4,))
LOOKUP = replace(ROWS, scalar=True, literal=True)
ONE_ROW = replace(VALUE, shape=(1, 4))

# Functions of one operand that every framework has under these names.
MATHS = "ceil trunc sign log1p expm1 log2 log10 tan sinh cosh isfinite".split()
INVERSES = "asin acos atan asinh acosh atanh".split()
ACTIVATIONS = "leaky_relu elu selu celu relu6 hardsigmoid hardswish mish softsign".split()

# After a slash comes a reduction or a mode, or `to` if the last operand is a dtype.
OPS: dict[str, tuple[Operand, ...]] = {
    **_each("input/to param/to state/to full/to constant/to arange/to randn/to rand/to", DTYPE),
    "cast/to": (VALUE, DTYPE),
    "bitcast/to": (Operand((16,)), DTYPE),
    **_each("neg abs floor round relu exp log reciprocal sqrt rsqrt sin cos tanh erf", VALUE),
    **_each("sigmoid silu gelu gelu_tanh softplus isnan isinf not", VALUE),
    **dict.fromkeys(MATHS + INVERSES + ACTIVATIONS, (VALUE,)),
    **_each("exp2 erfc erfinv hardtanh log_sigmoid", VALUE),
    "prelu": (MATRIX, VECTOR),
    "glu": (MATRIX,),
    **_each("atan2 shift_left shift_right", VALUE, VALUE),
    "fmod": (VALUE, DELICATE),
    **_each("add sub mul div maximum minimum eq ne lt le gt ge and or xor", VALUE, VALUE),
    **_each("floor_div mod pow", VALUE, DELICATE),
    **_each("where select", CONDITION, VALUE, VALUE),
    "masked_fill": (VALUE, CONDITION, replace(DELICATE, shape=())),
    "clamp": (VALUE, _optional(VALUE), _optional(VALUE)),
    "lerp": (VALUE, VALUE, VALUE),
    "in_place": (TENSOR, VALUE),
    **_each("sum mean max min any all norm argmax", TENSOR),
    **_each("prod var std logsumexp argmin", TENSOR),
    **_each("cumsum topk topk_indices softmax log_softmax", MATRIX),
    "layer_norm": (MATRIX, _optional(VECTOR), _optional(VECTOR)),
    "rms_norm": (MATRIX, _optional(VECTOR)),
    "group_norm": (SIGNAL, _optional(VECTOR), _optional(VECTOR)),
    "batch_norm": (MATRIX, VECTOR, VECTOR, _optional(VECTOR), _optional(VECTOR)),
    "linear": (MATRIX, MATRIX, _optional(VECTOR)),
    "matmul": (MATRIX, MATRIX),
    "matmul/to": (MATRIX, MATRIX, DTYPE),
    "conv": (IMAGE, IMAGE, _optional(VECTOR)),
    "attention": (HEADS, HEADS, HEADS, Operand((1, 4, 4, 4), optional=True, usual=("bool",))),
    **_each("pool/max pool/min pool/mean pool/sum", IMAGE),
    "conv_transpose": (IMAGE, IMAGE, _optional(VECTOR)),
    **_each("adaptive_pool/max adaptive_pool/mean interpolate/nearest interpolate/linear", IMAGE),
    "instance_norm": (SIGNAL, _optional(VECTOR), _optional(VECTOR)),
    **_each("sort sort_indices argsort median median_indices dropout histc", MATRIX),
    "bincount": (ROWS, _optional(VECTOR)),
    "cross_entropy": (MATRIX, ROWS),
    "mse_loss": (TENSOR, TENSOR),
    "binary_cross_entropy": (PROBABILITY, PROBABILITY),
    **_each("reshape expand", TENSOR),
    **_each("permute transpose slice pad", MATRIX),
    "concat": (MATRIX, MATRIX, _optional(MATRIX)),
    **_each("embedding index_select", MATRIX, LOOKUP),
    "gather": (MATRIX, INDICES),
    **_each("scatter scatter_add", MATRIX, INDICES, VALUE),
    "index_add": (MATRIX, ROWS, MATRIX),
    "index_put": (MATRIX, ROWS, ONE_ROW),
    "update_slice": (MATRIX, replace(LOOKUP, shape=(1,)), Operand((1, 4))),
    **_each("all_reduce/sum all_reduce/mean all_reduce/max all_reduce/min", MATRIX),
    **_each("reduce_scatter/sum all_gather all_to_all broadcast", MATRIX),
}


def shape_of(op: str, index: int, kind: str) -> Shape:
    if kinds.is_scalar(kind):
        return ()
    if op == "cross_entropy" and kinds.dtype_of(kind).startswith(("f", "bf")):
        return MATRIX.shape  # a float target holds probabilities
    return OPS[op][index].shape


def combinations(op: str, choices: list[list[str]]) -> Iterator[tuple[str, ...]]:
    """All of them, unless the op has too many operands.

    It then gets all those of the four floats, those of one dtype, and those in which one
    operand is anything while the others are f16, f32 or absent.
    """
    if len(OPS[op]) <= MAX_EXHAUSTED:
        yield from itertools.product(*choices)
        return

    def only(wanted: tuple[str, ...]) -> list[list[str]]:
        keep = (*wanted, kinds.ABSENT)
        return [
            [kind for kind in choice if kind in keep + operand.usual]
            for choice, operand in zip(choices, OPS[op], strict=True)
        ]

    few = only(("f16", "f32"))
    boxes = [only(kinds.FLOATS), *(only((kind,)) for kind in choices[0])]
    boxes += [[*few[:i], choice, *few[i + 1 :]] for i, choice in enumerate(choices)]
    yield from dict.fromkeys(itertools.chain(*(itertools.product(*box) for box in boxes)))


def is_void(op: str, combination: tuple[str, ...]) -> bool:
    """Whether a clamp has no bound, which is no question of dtypes."""
    return op == "clamp" and combination[1:] == (kinds.ABSENT, kinds.ABSENT)


def label(op: str, autocast: str) -> str:
    return f"{op}@{autocast}" if autocast else op
