"""Recurrent layers. An export unrolls them over the example's steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ... import language
from ...language import Expression, Term, op
from ...translation import Call
from ..table import translates

# In all layers and directions. A longer sequence is typed, but cannot run.
_MAX_UNROLLED_STEPS = 4096


class _Weights(NamedTuple):
    input: Term
    hidden: Term
    input_bias: Term | None
    hidden_bias: Term | None
    projection: Term | None

    @classmethod
    def of(cls, tensors: Sequence[Term], has_biases: bool) -> _Weights:
        biases = tensors[2:4] if has_biases else (None, None)
        projection = tensors[-1] if len(tensors) % 2 else None
        return cls(tensors[0], tensors[1], biases[0], biases[1], projection)


def _gates(x: Term, count: int) -> list[Expression]:
    width = x.shape[1] // count
    return [language.narrow(x, 1, i * width, (i + 1) * width) for i in range(count)]


def _step(call: Call, from_input: Term, state: list[Term], weights: _Weights) -> list[Term]:
    """The next state: the hidden vector, and for an LSTM the cell too."""

    def like(term: Term, value: Expression) -> Term:
        return call.let(value, term.dtype, term.shape)

    kind, hidden = call.name.removesuffix("_cell"), state[0]
    from_hidden = op("linear", hidden, weights.hidden, weights.hidden_bias)
    if kind == "gru":
        x, h = _gates(from_input, 3), _gates(like(from_input, from_hidden), 3)
        reset, update = (op("sigmoid", op("add", x[i], h[i])) for i in (0, 1))
        new = like(hidden, op("tanh", op("add", x[2], op("mul", reset, h[2]))))
        return [like(hidden, op("add", op("mul", op("sub", hidden, new), update), new))]
    total = op("add", from_input, from_hidden)
    if kind != "lstm":
        return [like(hidden, op(kind.removeprefix("rnn_"), total))]
    admit, forget, new_cell, emit = _gates(like(from_input, total), 4)
    kept = op("mul", op("sigmoid", forget), state[1])
    cell = like(state[1], op("add", kept, op("mul", op("sigmoid", admit), op("tanh", new_cell))))
    output = op("mul", op("sigmoid", emit), op("tanh", cell))
    output = op("linear", output, weights.projection, None) if weights.projection else output
    return [like(hidden, output), cell]


def _row(x: Term, index: int) -> Term:
    row = language.reshape(language.narrow(x, 0, index, index + 1), x.shape[1:])
    return Term(row, x.dtype, x.shape[1:])


def _stacked(rows: Sequence[Term]) -> Expression:
    parts = (language.reshape(row, (1, *row.shape)) for row in rows)
    return language.call("concat", language.tensors(parts), 0)


def _sweep(
    call: Call, x: Term, state: list[Term], weights: _Weights, backwards: bool
) -> tuple[Expression, list[Term]]:
    """One layer in one direction: its outputs for x[steps, batch, features], and its last state."""
    projected = op("linear", x, weights.input, weights.input_bias)
    from_input = call.let(projected, x.dtype, (*x.shape[:2], weights.input.shape[0]))
    order = slice(None, None, -1 if backwards else 1)
    outputs = []
    for time in range(x.shape[0])[order]:
        state = _step(call, _row(from_input, time), state, weights)
        outputs.append(state[0])
    return _stacked(outputs[order]), state


def _unrolled(
    call: Call, x: Term, states: Sequence[Term], layers: list[_Weights], directions: int
) -> list[Expression]:
    last_states = []
    for first in range(0, len(layers), directions):
        outputs = []
        for index in range(first, first + directions):
            initial = [_row(each, index) for each in states]
            output, last = _sweep(call, x, initial, layers[index], backwards=index > first)
            outputs.append(output)
            last_states.append(last)
        joined = language.call("concat", language.tensors(outputs), 2)
        x = call.let(joined, x.dtype, (*x.shape[:2], directions * states[0].shape[2]))
    return [x, *map(_stacked, zip(*last_states, strict=True))]


@translates("lstm gru rnn_tanh rnn_relu", is_formula=True)
def _recurrent(call: Call, input: Term, *args: Any) -> list[Expression]:
    from .. import autocast  # which loads most of the tracer

    if autocast.current() or not call.is_exported or input.rank == 2:  # the last is packed
        raise language.UntranslatableError
    hx, tensors, has_biases, depth, dropout, is_training, is_bidirectional, is_batch_first = args
    directions = 2 if is_bidirectional else 1
    order = (1, 0, 2) if is_batch_first else (0, 1, 2)
    x = Term(language.permute(input, order), input.dtype, tuple(input.shape[i] for i in order))
    if (dropout and is_training) or x.shape[0] * depth * directions > _MAX_UNROLLED_STEPS:
        raise language.UntranslatableError
    each = len(tensors) // (depth * directions)
    layers = [_Weights.of(tensors[i : i + each], has_biases) for i in range(0, len(tensors), each)]
    states = hx if isinstance(hx, list | tuple) else [hx]
    output, *last_states = _unrolled(call, x, states, layers, directions)
    return [language.permute(output, order), *last_states]


@translates("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", is_formula=True)
def _cell(call: Call, input: Term, state: Any, *tensors: Any) -> list[Expression]:
    states = list(state) if isinstance(state, list | tuple) else [state]
    if any(x and x.dtype != input.dtype for x in (*states, *tensors)):
        raise language.UntranslatableError
    weights = _Weights(*(*tensors, None, None, None)[:5])
    projected = op("linear", input, weights.input, weights.input_bias)
    from_input = call.let(projected, input.dtype, (input.shape[0], weights.input.shape[0]))
    return list(_step(call, from_input, states, weights))
