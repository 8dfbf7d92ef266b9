"""Custom ops are tried for the dtypes that they take, and any kernel can be given a signature."""

import ctypes
import importlib
import os
import sys
import textwrap

import pytest
import torch
from support import mark, marks
from torch import Tensor, nn

import dtypec

HALVES = (torch.float16, torch.bfloat16)
calls = []


def ones(*shape, dtype=torch.float32):
    return torch.ones(*shape, dtype=dtype)


def custom_op(function):
    op = torch.library.custom_op(f"tested::{function.__name__}", function, mutates_args=())
    op.register_fake(lambda x, *rest: torch.empty_like(x))
    return op


@custom_op
def half_product(x: Tensor, y: Tensor) -> Tensor:
    calls.append(x)
    if x.dtype not in HALVES or x.dtype != y.dtype:
        raise RuntimeError("halves only")
    return x * y


# ---- Ops with no signature


def test_an_op_that_raises_is_a_finding_at_its_call_and_tracing_goes_on():
    def run(x, weight):
        y = x.float()  # cause
        z = half_product(y, x)  # error
        return z @ weight, z @ weight.double()  # later

    report = dtypec.check(run, *[ones(4, 4, dtype=torch.bfloat16) for _ in range(2)])
    assert marks(report) == [("unsupported-dtype", "error"), ("operand-mismatch", "later")]
    error = report.errors[0]
    assert mark(error.cause.location) == "cause"
    assert error.remarks == ["PyTorch would stop with: halves only"]
    assert "y.to(x.dtype)" in error.fixes[-1]
    assert not calls


def test_an_op_of_a_library_object_is_tried_as_on_a_gpu():
    def kernel(x, ids):
        assert x.is_cuda and ids.dtype == torch.int32
        return torch.cdist(x, x)

    with torch.library._scoped_library("scoped", "DEF") as library:
        library.define("distances(Tensor x, Tensor ids) -> Tensor")
        library.impl("distances", kernel, "CUDA")

        def check(x, ids):
            return dtypec.check(lambda x, ids: torch.ops.scoped.distances(x, ids) + 1, x, ids)

        assert check(ones(3, 2), ones(3, dtype=torch.int32)).ok
        (error,) = check(ones(3, 2), ones(3, dtype=torch.int64)).errors
        assert error.message == "scoped::distances does not take this dtype: its ids is i64"


@custom_op
def checks_dtype_and_then_needs_a_device(x: Tensor) -> Tensor:
    if x.dtype != torch.float16:
        raise TypeError("expected float16")
    raise RuntimeError("no CUDA driver was found")


@custom_op
def needs_three_axes(x: Tensor) -> Tensor:
    return x.permute(2, 0, 1).clone()


@custom_op
def needs_positive_values(x: Tensor) -> Tensor:
    assert (x > 0).all(), "float values must be positive"
    return x.log()


@custom_op
def crashes(x: Tensor) -> Tensor:
    return ctypes.string_at(0)


@custom_op
def exits(x: Tensor) -> Tensor:
    os._exit(3)


@pytest.mark.parametrize(
    "op",
    [checks_dtype_and_then_needs_a_device, needs_three_axes, needs_positive_values, crashes, exits],
    ids=lambda op: op._name,
)
def test_dtypes_are_not_blamed_for_other_failures(op):
    report = dtypec.check(lambda x: op(x), torch.empty(4, 4, dtype=torch.float16, device="meta"))
    assert (report.findings, report.trusted) == ([], 1)


def test_a_dtype_test_is_heard_though_the_device_is_missed_after_it():
    (error,) = dtypec.check(lambda x: checks_dtype_and_then_needs_a_device(x), ones(4)).errors
    assert "torch.float16" in error.fixes[0]


def test_registered_autocast_is_honoured():
    @custom_op
    def cast_by_autocast(x: Tensor) -> Tensor:
        assert x.dtype == torch.float16
        return x * 2

    torch.library.register_autocast(cast_by_autocast, "cuda", torch.float16)

    def run(x):
        y = cast_by_autocast(x)
        assert y.dtype == torch.float16

    for signatures in ("", "tested::cast_by_autocast(x: T) -> T; T: f16"):
        assert dtypec.check(run, ones(4), autocast=torch.bfloat16, signatures=signatures).ok
        assert not dtypec.check(run, ones(4), signatures=signatures).ok


def test_an_op_that_only_writes_is_tried_too():
    @torch.library.custom_op("tested::store", mutates_args=["cache"])
    def store(cache: Tensor, ids: Tensor, x: Tensor) -> None:
        cache[ids] = x

    def run(cache, x):
        return store(cache, torch.arange(2), x)

    assert dtypec.check(run, ones(4, 2), ones(2, 2)).trusted_ops == {"tested::store": 1}
    assert not dtypec.check(run, ones(4, 2), ones(2, 2, dtype=torch.float16)).ok


def test_a_registered_backward_is_checked():
    @custom_op
    def project(x: Tensor, weight: Tensor) -> Tensor:
        return x @ weight.to(x.dtype)

    def backward(ctx, gradient):
        return gradient @ ctx.saved_tensors[0].T, None  # error

    project.register_autograd(
        backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(inputs[1])
    )

    def run(x, weight):
        project(x, weight).sum().backward()

    assert dtypec.check(run, ones(4, 4).requires_grad_(), ones(4, 4)).ok
    arguments = ones(4, 4, dtype=torch.bfloat16).requires_grad_(), ones(4, 4)
    with pytest.raises(RuntimeError, match="same dtype"):
        run(*arguments)
    assert marks(dtypec.check(run, *arguments)) == [("operand-mismatch", "error")]


def test_a_compiled_op_is_tried_on_the_cpu(monkeypatch):
    """Without its shipped signature, torchvision's op stands for any other."""
    from torchvision.ops import nms

    from dtypec.from_torch import signatures

    exists = signatures.exists
    monkeypatch.setattr(signatures, "exists", lambda at, op: "::" not in op and exists(at, op))

    def check(boxes, scores):
        boxes, scores = ones(5000, 4, dtype=boxes), ones(5000, dtype=scores)
        return dtypec.check(lambda boxes, scores: nms(boxes, scores, 0.5), boxes, scores)

    assert check(torch.float32, torch.float32).ok
    assert check(torch.float16, torch.float16).ok  # which only the CPU lacks
    (error,) = check(torch.int64, torch.float32).errors
    assert error.message == "torchvision::nms does not take this dtype: its dets is i64"


def test_torchvision_follows_its_cuda_kernels():
    from torchvision.ops import nms, roi_align

    def run(features, boxes):
        kept = nms(boxes[:, 1:], features[0, 0, 0, :2], 0.5)
        return roi_align(features, boxes[kept], 2) @ features[0, 0, :2]

    def check(features, boxes, **options):
        features, boxes = ones(1, 2, 8, 8, dtype=features), ones(2, 5, dtype=boxes)
        return dtypec.check(run, features, boxes, **options)

    assert check(torch.float16, torch.float16).ok
    assert check(torch.bfloat16, torch.float32, autocast=torch.bfloat16).ok
    assert [x.code for x in check(torch.float16, torch.float32).errors] == ["operand-mismatch"]
    assert check(torch.bfloat16, torch.bfloat16).errors[0].code == "unsupported-dtype"


# ---- Signatures

ROW = "(x: T, scale: f32) -> T; T: half"


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, scale):
        return x.clone()


def scale_function(x, scale):
    return x.clone()


@custom_op
def scale_op(x: Tensor, scale: Tensor) -> Tensor:
    return x.clone()


def assert_held_to_the_row(call, **options):
    def run(x, scale):
        y = x.float() if scale.dim() else x  # cause
        return call(y, scale)

    x = ones(4, dtype=torch.float16)
    good = dtypec.check(run, x, ones(()), **options)
    assert (good.findings, good.trusted) == ([], 0)
    (error,) = dtypec.check(run, x, ones(4), **options).errors
    assert error.message.endswith("needs its x to be f16 or bf16, but it is f32")
    assert mark(error.cause.location) == "cause"


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("tested::scale_op", lambda x, scale: scale_op(x, scale)),
        ("Scale", lambda x, scale: Scale.apply(x, scale)),
        (f"{__name__}.Scale", lambda x, scale: Scale.apply(x, scale)),
        (f"{__name__}.scale_function", lambda x, scale: scale_function(x, scale=scale)),
    ],
)
def test_a_signature_by_name(name, call):
    assert_held_to_the_row(call, signatures=name + ROW)


def test_the_decorator():
    @dtypec.signature(ROW)
    def decorated(x, scale):
        return x.clone()

    @dtypec.signature(ROW)
    @custom_op
    def decorated_op(x: Tensor, scale: Tensor) -> Tensor:
        return x.clone()

    assert_held_to_the_row(decorated)
    assert_held_to_the_row(decorated_op)
    assert decorated(ones(2), None).tolist() == [1, 1]


def test_a_triton_kernel(tmp_path, monkeypatch):
    pytest.importorskip("triton", reason="the CPU build of PyTorch comes without Triton")
    source = """
        import triton
        import triton.language as tl

        @triton.autotune([triton.Config({"BLOCK": 4})], key=[])
        @triton.jit
        def scale_kernel(x, scale, BLOCK: tl.constexpr):
            tl.store(x, tl.load(x) * tl.load(scale))
    """
    (module,) = write_modules(tmp_path, monkeypatch, {"some_kernels": source})

    def launch(x, scale):
        module.scale_kernel[(1,)](x, scale)

    for name in ("scale_kernel", "some_kernels.scale_kernel"):
        assert_held_to_the_row(launch, signatures=name + ROW)


def test_an_extension_gets_the_result_dtype_of_its_row():
    def run(x, weight):
        from torch.utils import cpp_extension

        extension = cpp_extension.load_inline("fused", "", cuda_sources="...")
        return extension.widen(x) @ weight

    arguments = ones(4, 4, dtype=torch.float16), ones(4, 4)
    assert not dtypec.check(run, *arguments).ok
    assert dtypec.check(run, *arguments, signatures="fused.widen(x: half) -> f32").ok


def test_a_row_that_does_not_fit_is_reported():
    report = dtypec.check(scale_op, ones(2), ones(2), signatures="tested::scale_op(x: f16)")
    assert report.ok and "does not fit" in report.guesses[0].message


def test_a_name_that_matches_no_call_is_listed():
    rows = "tested::scale_op(x: T, scale: T) -> T\ntested::scael_op(x: f16, scale: f16)"
    report = dtypec.check(scale_op, ones(2), ones(2), signatures=rows)
    assert report.unused_signatures == ["tested::scael_op"]
    assert "matched no call: tested::scael_op." in str(report)


def test_a_script_takes_a_file_of_signatures(tmp_path):
    (tmp_path / "fast.py").write_text("def scale(x, scale):\n    return x * scale\n")
    (tmp_path / "train.py").write_text(
        "import torch\nfrom fast import scale\nscale(torch.ones(2), torch.ones(2))\n"
        "torch.ones(2).bfloat16().numpy()\n"
    )
    (tmp_path / "kernels.signatures").write_text(f"# Ours\nfast.scale\n    {ROW}\n")
    report = dtypec.check_script(tmp_path / "train.py", signatures=tmp_path / "kernels.signatures")
    assert [error.line for error in report.errors] == [3, 4]
    assert not report.unused_signatures


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f(x: T)\ng(x: f31)", "signatures: line 2, column 6"),
        ("f(x: T)\n-> T", "must be indented"),
        ("f(x: T)\0", "NUL"),
    ],
)
def test_bad_rows_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        dtypec.check(torch.relu, ones(2), signatures=text)


def test_a_function_keeps_its_own_signatures_argument():
    assert dtypec.check(lambda x, signatures: x * signatures, ones(2), signatures=2).checked == 1


# ---- FlashAttention and xFormers, as mocks with some of their parameters

FLASH_2 = """
    def flash_attn_func(q, k, v, dropout_p=0.0, softmax_scale=None, causal=False,
        window_size=(-1, -1), softcap=0.0, alibi_slopes=None, return_attn_probs=False): 1 / 0
    def flash_attn_qkvpacked_func(qkv, dropout_p=0.0, return_attn_probs=False): 1 / 0
    def flash_attn_kvpacked_func(q, kv, dropout_p=0.0, return_attn_probs=False): 1 / 0
    def flash_attn_varlen_func(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k,
        return_attn_probs=False, block_table=None): 1 / 0
    def flash_attn_varlen_qkvpacked_func(qkv, cu_seqlens, max_seqlen): 1 / 0
    def flash_attn_varlen_kvpacked_func(q, kv, cu_seqlens_q, cu_seqlens_k, max_seqlen_q,
        max_seqlen_k): 1 / 0
    def flash_attn_with_kvcache(q, k_cache, v_cache, k=None, v=None, rotary_cos=None,
        rotary_sin=None, cache_seqlens=None, return_softmax_lse=False): 1 / 0
"""
FLASH_3 = """
    def flash_attn_func(q, k, v, softmax_scale=None, causal=False, qv=None, q_descale=None,
        return_attn_probs=False): 1 / 0
    def flash_attn_qkvpacked_func(qkv, num_heads_q=None, return_attn_probs=False): 1 / 0
    def flash_attn_varlen_func(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k,
        seqused_q=None, return_attn_probs=False): 1 / 0
    def flash_attn_with_kvcache(q, k_cache, v_cache, page_table=None,
        return_softmax_lse=False): 1 / 0
"""
XFORMERS = """
    def memory_efficient_attention(query, key, value, attn_bias=None, p=0.0, scale=None, *,
        op=None, output_dtype=None): 1 / 0
"""


def write_modules(folder, monkeypatch, sources):
    for name, source in sources.items():
        path = folder.joinpath(*name.split("."), "__init__.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))
        monkeypatch.setitem(sys.modules, name, None)  # so that it is gone after the test
        del sys.modules[name]
    monkeypatch.syspath_prepend(folder)
    return [importlib.import_module(name) for name in sources]


@pytest.fixture
def libraries(tmp_path, monkeypatch):
    sources = {
        "flash_attn": "from .flash_attn_interface import *",
        "flash_attn_interface": FLASH_3,
        "xformers.ops": "from .fmha import memory_efficient_attention",
        "xformers": "",
        "xformers.ops.fmha": XFORMERS,
        "flash_attn.flash_attn_interface": FLASH_2,
    }
    two, three, x, *_ = write_modules(tmp_path, monkeypatch, sources)
    return {"two": two, "three": three, "x": x}


def tensors():
    """Two sequences of five tokens, with four heads of eight."""
    q = ones(2, 5, 4, 8, dtype=torch.bfloat16)
    made = {"q": q, "qkv": torch.stack([q] * 3, 2), "kv": torch.stack([q] * 2, 2)}
    made |= {f"flat_{name}": x.flatten(0, 1) for name, x in made.items()}
    return made | {"ends": torch.tensor([0, 5, 10], dtype=torch.int32), "slopes": ones(4)}


DENSE, FLAT = [(2, 5, 4, 8)], [(10, 4, 8)]
ACCEPTED = {
    "two.flash_attn_func(q, q, q, 0.0, None, True, (-1, -1), 0.0, slopes)": DENSE,
    "two.flash_attn_func(q, q, q, return_attn_probs=True)[:2]": [*DENSE, (2, 4, 5)],
    "two.flash_attn_qkvpacked_func(qkv.half())": DENSE,
    "two.flash_attn_kvpacked_func(q, kv)": DENSE,
    "two.flash_attn_varlen_func(*[flat_q] * 3, ends, ends, 5, 5, True)[:2]": [*FLAT, (4, 10)],
    "two.flash_attn_varlen_qkvpacked_func(flat_qkv, ends, 5)": FLAT,
    "two.flash_attn_varlen_kvpacked_func(flat_q, flat_kv, ends, ends, 5, 5)": FLAT,
    "two.flash_attn_with_kvcache(q[:, :1], q, q, cache_seqlens=3)": [(2, 1, 4, 8)],
    "three.flash_attn_func(q, q, q[..., :4])": [(2, 5, 4, 4)],
    "three.flash_attn_func(*[q.to(torch.float8_e4m3fn)] * 3) @ q.mT": [(2, 5, 4, 4)],
    "three.flash_attn_qkvpacked_func(q, num_heads_q=2)": [(2, 5, 2, 8)],
    "three.flash_attn_varlen_func(*[flat_q] * 3, ends, ends, 5, 5)": FLAT,
    "three.flash_attn_with_kvcache(q, q, q)": DENSE,
    "x.memory_efficient_attention(*[q.float()] * 3, attn_bias=object())": DENSE,
    "x.memory_efficient_attention(q, q.int(), q.int())": DENSE,
}
REFUSED = {
    "two.flash_attn_func(*[q.float()] * 3)": "its q to be f16 or bf16",
    "two.flash_attn_func(q, q, q.half())": "its v is f16",
    "two.flash_attn_func(q, q, q, alibi_slopes=slopes.half())": "its alibi_slopes to be f32",
    "two.flash_attn_qkvpacked_func(qkv.to(torch.float8_e4m3fn))": "its qkv to be f16 or bf16",
    "two.flash_attn_kvpacked_func(q, kv.float())": "its kv is f32",
    "two.flash_attn_varlen_func(*[flat_q] * 3, ends.cumsum(0), ends, 5, 5)": "q to be i32",
    "two.flash_attn_varlen_qkvpacked_func(flat_qkv, ends.long(), 5)": "cu_seqlens to be i32",
    "two.flash_attn_with_kvcache(q, q, q, rotary_cos=slopes)": "its rotary_cos is f32",
    "three.flash_attn_func(q, q.float(), q)": "its k is f32",
    "three.flash_attn_with_kvcache(q, q, q, ends.long())": "its page_table to be i32",
    "x.memory_efficient_attention(q.float(), q, q)": "its query is f32",
    "x.memory_efficient_attention(q, q, q, slopes)": "its attn_bias is f32",
}


@pytest.mark.parametrize("call", ACCEPTED)
def test_attention_takes(libraries, call):
    def run(tensors):
        result = eval(call, {"torch": torch, **libraries, **tensors})
        results = result if isinstance(result, tuple) else [result]
        assert [tuple(x.shape) for x in results] == ACCEPTED[call]

    report = dtypec.check(run, tensors())
    assert (report.errors, report.trusted) == ([], 0)


@pytest.mark.parametrize("call", REFUSED)
def test_attention_refuses(libraries, call):
    def run(tensors):
        return eval(call, {"torch": torch, **libraries, **tensors})

    (error,) = dtypec.check(run, tensors()).errors
    assert REFUSED[call] in error.message and error.cause


def test_autocast_does_not_cast_for_attention_and_gradients_pass_through(libraries):
    def step(project, norm, x):
        with torch.autocast("cuda", torch.bfloat16):
            q, k, v = project(x).view(2, 5, 3, 4, 8).unbind(2)
            q = norm(q)  # cause
            y = libraries["two"].flash_attn_func(q, k, v)  # error
        y.sum().backward()
        assert project.weight.grad is not None

    (error,) = dtypec.check(step, nn.Linear(8, 96), nn.LayerNorm(8), ones(2, 5, 8)).errors
    assert (mark(error.location), mark(error.cause.location)) == ("error", "cause")
