"""What an operand or a result can be, under the names that the recordings use."""

from collections.abc import Iterable

DTYPES = (
    *("bool", "u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"),
    *("f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64", "c64", "c128"),
)
FLOATS = ("f16", "bf16", "f32", "f64")

# As all four frameworks spell them.
LONG_NAMES = {
    "bool": "bool",
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
}
SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()}

LITERALS = {"dt_bool": True, "dt_int": 2, "dt_float": 1.5}
ABSENT = "DT_NONE"

# A result is a kind, or one of these.
REFUSED = "refused"
FOREIGN = "foreign"  # a dtype that the model language does not have
NO_KERNEL = "no-kernel"  # this build lacks a half-precision kernel, and so has no answer
BAD_VALUE = "bad-value"  # an earlier result of a graph, such as a zero, was at fault, not its dtype


def kind_of(dtype: str, *, scalar: bool = False, weak: bool = False) -> str:
    """A tensor is `f32`, a 0-d one `f32[]`, and a weakly typed one `~f32`."""
    return "~" * weak + dtype + "[]" * scalar


def dtype_of(kind: str) -> str:
    return kind.strip("~[]")


def is_scalar(kind: str) -> bool:
    return kind.endswith("[]")


def has_axes(kind: str) -> bool:
    return dtype_of(kind) in DTYPES and not is_scalar(kind)


def is_weak(kind: str) -> bool:
    return kind.startswith("~")


KINDS = (
    *(
        kind_of(dtype, scalar=scalar, weak=weak)
        for weak in (False, True)
        for scalar in (False, True)
        for dtype in DTYPES
    ),
    *LITERALS,
    ABSENT,
)
POSITION = {kind: position for position, kind in enumerate(KINDS)}


def in_order(kinds: Iterable[str]) -> list[str]:
    return sorted(set(kinds), key=POSITION.__getitem__)


def format_set(kinds: Iterable[str]) -> str:
    """Such as `bool,i8..i64`, where a range follows the order of KINDS."""
    runs: list[list[str]] = []
    for kind in in_order(kinds):
        if runs and POSITION[runs[-1][-1]] + 1 == POSITION[kind]:
            runs[-1].append(kind)
        else:
            runs.append([kind])
    return ",".join(f"{run[0]}..{run[-1]}" if len(run) > 2 else ",".join(run) for run in runs)


def parse_set(text: str) -> list[str]:
    kinds: list[str] = []
    for run in text.split(","):
        first, _, last = run.partition("..")
        kinds += KINDS[POSITION[first] : POSITION[last or first] + 1]
    return kinds
