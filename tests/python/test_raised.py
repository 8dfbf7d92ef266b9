"""A dtype error that Python code raises is a finding with a cause, and tracing goes on."""

import numpy as np
import pytest
import torch
from support import mark
from torch import nn

import dtypec

HALVES = (torch.float16, torch.bfloat16)


def ones(*shape, dtype=torch.float32):
    return torch.ones(*shape, dtype=dtype)


# Each of these raises in a real run, for the dtype that the line marked "cause" has chosen.


def numpy_of_bf16(x):
    y = x.bfloat16()  # cause
    y.cpu().numpy().mean()  # error


def asarray_of_fp8(x):
    y = x.to(torch.float8_e4m3fn)  # cause
    np.asarray(y.cpu())  # error


def array_of_a_list(x):
    losses = [x.bfloat16().sum()]  # cause
    np.array(losses)  # error


def lstm_input(x):
    y = x.double()  # cause
    nn.LSTM(4, 4)(y)  # error


def gru_packed_input(x):
    y = nn.utils.rnn.pack_padded_sequence(x[None], [1, 1, 1, 1]).half()  # cause
    nn.GRU(4, 4)(y)  # error


def integer_padding_mask(x):
    mask = x[0].long()  # cause
    nn.MultiheadAttention(4, 2)(x, x, x, key_padding_mask=mask)  # error


def integer_mask_of_a_layer(x):
    mask = x.int()  # cause
    nn.TransformerEncoderLayer(4, 2, 8)(x, mask)  # error


def torch_check(x):
    y = x.half()  # cause
    torch._check(y.dtype == torch.float32, lambda: "f32 only")  # error


def requires_grad_on_integers(x):
    ids = x.long()  # cause
    ids.requires_grad_()  # error


def requires_grad_assigned(x):
    ids = x.bool()  # cause
    ids.requires_grad = True  # error


def requires_grad_of_a_constructor(x):
    torch.zeros(3, dtype=torch.int64, requires_grad=True)  # error cause


def requires_grad_of_a_list(x):
    torch.tensor([1, 2], requires_grad=True)  # error cause


def parameter_of_integers(x):
    counts = x.long()  # cause
    nn.Parameter(counts)  # error


def integers_assigned_by_a_state_dict(x):
    packed = x.to(torch.int8)  # cause
    nn.Linear(4, 4, bias=False).load_state_dict({"weight": packed}, assign=True)  # error


def integer_data(x):
    packed = x.to(torch.uint8)  # cause
    nn.Linear(4, 4).weight.data = packed  # error


def gradient_of_another_dtype(x):
    gradient = x.half()  # cause
    nn.Linear(4, 4).weight.grad = gradient  # error


def finfo_of_integers(x):
    mask = x.long()  # cause
    torch.finfo(mask.dtype)  # error


def iinfo_of_floats(x):
    audio = x.double()  # cause
    torch.iinfo(audio.dtype)  # error


def float_as_an_index(x):
    count = (x > 0).sum() / 8  # cause
    range(count)  # error


def plain_assert(x):
    y = x.half()  # cause
    assert y.dim() == 2 and y.dtype == torch.float32  # error


def chained_assert(x):
    k = x.double()  # cause
    q = v = x
    assert k.dtype == q.dtype == v.dtype  # error


def raise_unless_half(x):
    y = x.double()  # cause
    if y is not None and y.dtype not in HALVES:
        raise TypeError("halves only")  # error


def last_arm_raises(x):
    y = x.long()  # cause
    if y.is_floating_point():
        pass
    elif y.dtype == torch.uint8:
        y = y / 255
    else:
        raise ValueError("not an image")  # error


def assert_of_all(x):
    parts = [x, x.int()]  # cause
    assert all(part.dtype.is_floating_point for part in parts)  # error


def table_by_dtype(x):
    y = x.bfloat16()  # cause
    codes = {torch.float16: 0, torch.float32: 1}
    return codes[y.dtype]  # error


def wrapped_in_another_exception(x):
    y = x.bfloat16()  # cause
    try:
        y.cpu().numpy()  # error
    except TypeError as error:
        raise RuntimeError("evaluation failed") from error


RAISING = [
    *(numpy_of_bf16, asarray_of_fp8, array_of_a_list, lstm_input, gru_packed_input),
    *(integer_padding_mask, integer_mask_of_a_layer, torch_check, requires_grad_on_integers),
    *(requires_grad_assigned, requires_grad_of_a_constructor, requires_grad_of_a_list),
    *(parameter_of_integers, integers_assigned_by_a_state_dict, integer_data),
    *(gradient_of_another_dtype, finfo_of_integers, iinfo_of_floats, plain_assert, chained_assert),
    *(raise_unless_half, last_arm_raises, assert_of_all, table_by_dtype),
    *(wrapped_in_another_exception, float_as_an_index),
]


@pytest.mark.parametrize("case", RAISING, ids=lambda case: case.__name__)
def test_the_error_is_found_with_its_cause_and_tracing_goes_on(case):
    def then_fails_again(x):
        case(x)
        return x @ ones(4, 4, dtype=torch.int16)  # later

    with pytest.raises((TypeError, ValueError, RuntimeError, AssertionError, KeyError)):
        case(ones(4, 4))
    report = dtypec.check(then_fails_again, ones(4, 4))
    assert not report.failure
    first, later = report.errors
    assert "error" in mark(first.location) and mark(later.location) == "later", report
    assert "cause" in mark(first.cause.location), report
    assert first.fixes


def test_the_wording_names_the_module_and_quotes_pytorch():
    def run(lstm, x):
        return lstm(x)

    (error,) = dtypec.check(run, nn.LSTM(4, 4), ones(2, 4, dtype=torch.float64)).errors
    assert error.message == "LSTM needs one dtype, but its input is f64 and its weight is f32"
    assert error.remarks[0].startswith("PyTorch would stop with: ValueError:")


def test_code_that_catches_the_error_is_correct():
    def to_numpy(x):
        try:
            return x.numpy()
        except TypeError:
            return x.float().numpy()

    def run(x, is_wrong):
        to_numpy(x.cpu() * 2)
        if is_wrong:
            x.cpu().numpy()  # error

    x = ones(3, dtype=torch.bfloat16)
    assert not dtypec.check(run, x, False).findings
    (error,) = dtypec.check(run, x, True).errors
    assert [mark(place) for place in error.sites] == ["error"]


def test_a_failure_that_is_not_of_dtypes_is_raised():
    def wrong_rank(x):
        assert x.dtype == torch.float32 and x.dim() == 3

    def either(x):
        if x.dtype not in (torch.float32, torch.float64) or len(x) > 1:
            raise ValueError("one row of floats")

    def in_one_dtypes_arm(x):
        if x.dtype == torch.float32:
            x = x.contiguous()
            if len(x) % 8:
                raise ValueError("the length must be a multiple of 8")

    for function in (wrong_rank, either, in_one_dtypes_arm):
        with pytest.raises(dtypec.TraceError) as caught:
            dtypec.check(function, ones(4, 4))
        assert not caught.value.report.findings


def test_a_test_of_values_is_a_guess():
    def run(x):
        assert x.dtype != torch.float16 or x.abs().max() < 1e4
        return x + 1

    assert not dtypec.check(run, torch.empty(4, dtype=torch.float16, device="meta")).findings


def test_where_tracing_cannot_go_on_there_is_still_a_cause():
    def kernel_for(dtype):
        if dtype not in HALVES:
            raise ValueError("no such kernel")  # error

    def run(x):
        y = x.double()  # cause
        kernel_for(y.dtype)

    report = dtypec.check(run, ones(4))
    (error,) = report.errors
    assert (mark(error.location), mark(error.cause.location)) == ("error", "cause")
    assert "no such kernel" in report.failure


def test_a_call_that_is_no_op_stops_the_trace_with_a_cause():
    def run(x):
        y = x.abs().double()  # cause
        return y.imag  # error

    (error,) = dtypec.check(run, ones(4)).errors
    assert (mark(error.location), mark(error.cause.location)) == ("error", "cause")


def test_a_comment_silences_it():
    def run(x):
        x.cpu().numpy()  # dtypec: ignore[unsupported-dtype]
        return x + 1

    report = dtypec.check(run, ones(3, dtype=torch.bfloat16))
    assert (report.findings, report.ignored) == ([], 1)
