"""Exports with dynamic shapes and with states, loaded and compared with PyTorch at other sizes."""

import copy
import functools
import math
import subprocess
from pathlib import Path

import pytest
import torch
import transformers
import zoo
from safetensors.torch import load_file
from torch import nn
from torch.export import Dim
from torch.nn import functional as F

import dtypec
from dtypec.command import locate

ROWS = {"x": {0: "rows"}}
OPTIONS = {}  # a global, as in a notebook


@pytest.fixture(autouse=True)
def _seeded_in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def loaded(function, args, dynamic_shapes=None, kwargs=None):
    files = dtypec.export(function, args, "model.dtg", kwargs, dynamic_shapes=dynamic_shapes)
    assert not files.unsupported
    return dtypec.load(files.model, threads=1)


def assert_agree(model, function, *args, **kwargs):
    with torch.no_grad():
        expected = function(*args, **kwargs)
    torch.testing.assert_close(model(*args, **kwargs), expected, rtol=1e-4, atol=1e-5)


def test_a_transformer_from_one_unpadded_row_holds_at_every_size():
    options = zoo.DECODER | {"num_hidden_layers": 1, "tie_word_embeddings": True}
    llama = zoo.from_transformers("LlamaForCausalLM", dict, **options, use_cache=False)[0].eval()
    ids = torch.randint(3, 128, (1, 5))
    axes = {0: "batch", 1: Dim("length", max=64)}
    example = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    files = dtypec.export(llama, (), "model.c", example, dynamic_shapes=(axes, axes))
    source = files.model.read_text()
    assert source.count("dt_attention(") == 1
    assert source.count("dt_linear(") == 8
    assert "modeling_llama.py" in source
    assert "dt_assert" not in source
    assert "model.embed_tokens.weight" in load_file(files.weights)
    assert "lm_head.weight" not in load_file(files.weights)

    subprocess.run([locate(), "build", "model.c", "-o", "model.dtg"], check=True)
    model = dtypec.load("model.dtg", threads=1)
    for shape in ((1, 1), (3, 1), (2, 17)):
        ids = torch.randint(3, 128, shape)
        mask = torch.ones_like(ids)
        mask[0, 1:4] = 0
        assert_agree(model, lambda *x: {"logits": llama(*x).logits}, ids, mask)
    with pytest.raises(dtypec.DtypecError, match='"length" is 65, but must be at most 64'):
        model(ids := torch.ones(1, 65, dtype=torch.int64), ids)


def test_the_c_example_serves_batches_of_any_shape():
    table = nn.Embedding(9, 2)

    def embed(input_ids, attention_mask):
        return (table(input_ids) * attention_mask[..., None]).sum(1)

    example, axes = torch.ones(1, 3, dtype=torch.int64), ("batch", "length")
    files = dtypec.export(embed, (example, example), "model.dtg", dynamic_shapes=(axes, axes))
    command = [Path(locate()).parent / "examples" / "serve", files.model, files.weights]
    printed = subprocess.check_output(command, input="1 2 3 4\n5\n\n8\n", text=True)
    rows = torch.tensor([list(map(float, line.split())) for line in printed.splitlines()])
    expected = [table.weight[ids].sum(0) for ids in ([1, 2, 3, 4], [5], [8])]
    torch.testing.assert_close(rows, torch.stack(expected))


def test_sizes_are_computed_as_python_computes_them():
    def f(x, pairs):
        rows = len(x)
        written = torch.zeros(rows + 1, 4)
        written[1:, :2] = x[:, 1:3]
        written.t()[3] += 1
        written[:, ::2].mul_(2)
        written[rows - 1, 0] = math.sqrt(rows)
        written[written > 1] = -1
        return (
            written,
            x[:3] / rows**0.5,
            x[-2:] * torch.arange(rows)[-2:, None],
            x[torch.arange(rows), x.argmax(1)] + pairs.view(rows, 2).sum(1),
            F.pad(x, (0, 0, 0, -rows % 4)).view(-1, 4, 4).amax(1),
            torch.full((math.ceil(rows / 2), max(rows, 3)), rows),
            torch.einsum("ik,jk->ij", x, x).tril(),
            torch.tensor([rows, 1]),
        )

    rows = Dim("rows")
    model = loaded(f, (torch.randn(5, 4), torch.randn(10)), ({0: rows}, [2 * rows]))
    for count in (1, 2, 4, 7):
        assert_agree(model, f, torch.randn(count, 4), torch.randn(2 * count))
    with pytest.raises(dtypec.DtypecError, match=r"must be f32\[2 \* rows\]"):
        model(torch.randn(3, 4), torch.randn(7))


def test_images_may_have_any_size():
    layers = nn.Sequential(
        nn.Conv2d(2, 4, 3, 2, 1),
        nn.BatchNorm2d(4),
        nn.MaxPool2d(2),
        nn.Upsample(scale_factor=2),
        nn.AdaptiveAvgPool2d(1),
    ).eval()
    model = loaded(layers, (torch.randn(1, 2, 8, 8),), [(Dim.DYNAMIC, Dim.AUTO, "height", "width")])
    assert model.inputs["input"].shape == (None, 2, None, None)
    for shape in ((1, 2, 3, 4), (3, 2, 13, 10)):
        assert_agree(model, layers, torch.randn(shape))


def test_a_condition_on_sizes_is_a_branch_or_else_an_assertion():
    table = torch.randn(6, 1)

    def f(x):
        y = x + table[: x.shape[0]]
        return y.cumsum(0) if x.shape[0] > 3 else -y

    model = loaded(f, (torch.randn(4, 2),), ROWS)
    for rows in (1, 3, 6):
        assert_agree(model, f, torch.randn(rows, 2))
    with pytest.raises(dtypec.DtypecError, match=r"test_dynamic_export.py.*only if rows <= 6"):
        model(torch.randn(7, 2))


def test_squeeze_is_not_left_to_chance():
    model = loaded(lambda x: x.t().squeeze(), (torch.randn(4, 1),), ROWS)
    assert model(torch.randn(2, 1)).shape == (2,)
    with pytest.raises(dtypec.DtypecError, match="only if rows != 1"):
        model(torch.randn(1, 1))
    with pytest.raises(dtypec.DtypecError, match="the example's own sizes would be refused"):
        loaded(lambda x: x.squeeze(0), (torch.randn(1, 2),), ROWS)


def test_values_are_branched_on_or_asserted():
    def f(x, mask):
        x = x if mask.all() else x * mask[:, None]
        x = torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))
        return x * mask.long().max().item()

    model = loaded(f, (torch.randn(1, 2), torch.tensor([True])), ({0: "rows"}, {0: Dim.DYNAMIC}))
    for x, mask in ((1.0, [True] * 3), (-1.0, [True, False])):
        mask = torch.tensor(mask)
        x = torch.full((2, len(mask)), x).t()
        torch.testing.assert_close(
            model(x, mask), (torch.sin if x.sum() > 0 else torch.cos)(x * mask[:, None])
        )
    with pytest.raises(dtypec.DtypecError, match="Python reads the number 1"):
        model(torch.randn(1, 2), torch.tensor([False]))


@pytest.mark.parametrize(
    ("function", "shapes", "error", "message"),
    [
        (lambda x: x + torch.ones(4, 2), ROWS, dtypec.DtypecError, "fixes the size rows at 4"),
        (lambda x: sum(x[i] for i in range(len(x))), ROWS, dtypec.DtypecError, "fixes the size"),
        (lambda x: x[x > 0], ROWS, dtypec.TraceError, "depends on values"),
        (lambda x: x, {"y": {0: "n"}}, ValueError, "names 'y', but the call has only x"),
        (lambda x: x, {"x": {2: "n"}}, ValueError, "axis 2 of x, which has 2"),
        (lambda x: x, {"x": ("n", "n")}, ValueError, "n is 2 at axis 1 of x, but 4 elsewhere"),
        (lambda x: x, {"x": {0: Dim("n", max=3)}}, ValueError, "must be at most 3"),
        (lambda x: x, {"x": {0: 3 * Dim("n")}}, ValueError, r"is 4, which 3\*n cannot be"),
    ],
)
def test_what_cannot_be_dynamic_is_explained(function, shapes, error, message):
    with pytest.raises(error, match=message):
        dtypec.export(function, (torch.randn(4, 2),), "model.dtg", dynamic_shapes=shapes)


def test_an_op_that_cannot_run_is_listed():
    files = dtypec.export(lambda x: x.lgamma(), (torch.rand(4),), "model.c", dynamic_shapes=ROWS)
    assert [(x.op, x.location.file) for x in files.unsupported] == [("lgamma", __file__)]


class Running(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(3)
        self.register_buffer("count", torch.tensor(5))
        self.register_buffer("average", torch.randn(3))
        self.register_buffer("history", torch.zeros(2, 8, 3), persistent=False)

    def forward(self, x):
        self.count += 1
        self.average = 0.5 * self.average + x.mean(0)
        self.history[:, self.count.view(1) % 8] = self.norm(x)[:2, None]
        return self.average * self.count, self.history.sum(1), self.norm.running_var


@pytest.mark.parametrize("shapes", [None, ROWS])
def test_written_buffers_are_states_that_begin_with_their_values(shapes):
    module = Running()
    before = copy.deepcopy(module.state_dict())
    model = loaded(module, (torch.randn(4, 3),), shapes)
    torch.testing.assert_close(module.state_dict(), before)
    for _ in range(2):
        twin = copy.deepcopy(module)
        for rows in (2, 7, 4) if shapes else (4, 4, 4):
            assert_agree(model, twin, torch.randn(rows, 3))
        model.reset()


@pytest.mark.parametrize(
    ("shapes", "steps"), [(None, [1] * 4), ({"input_ids": {1: "n"}}, [5, 1, 3])]
)
def test_a_static_cache_decodes_as_transformers_does(shapes, steps):
    options = zoo.DECODER | {"num_hidden_layers": 1, "sliding_window": 32}
    mistral = zoo.from_transformers("MistralForCausalLM", dict, **options)[0].eval()
    cache = transformers.StaticCache(mistral.config, max_cache_len=16)
    ids = torch.randint(3, 128, (1, sum(steps)))
    OPTIONS["past_key_values"] = cache
    model = loaded(mistral, (ids[:, :1],), shapes, OPTIONS)
    assert OPTIONS.pop("past_key_values") is cache
    assert (list(model.inputs), list(model.outputs)) == (["input_ids"], ["logits"])
    assert not cache.is_initialized
    logits = torch.cat([model(part)["logits"] for part in ids.split(steps, 1)], 1)
    torch.testing.assert_close(logits, mistral(ids).logits)


@functools.cache
def cached_ramp(count):
    return torch.arange(count)


def test_no_fake_tensor_is_left_in_a_cache():
    def f(x):
        return x + cached_ramp(2)

    dtypec.export(f, (torch.ones(3, 2),), "model.c", dynamic_shapes=ROWS)
    assert f(torch.ones(1, 2)).tolist() == [[1, 2]]


def test_a_count_that_python_keeps_is_warned_of():
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.rows, self.used = nn.Buffer(torch.zeros(4, 2)), 0

        def forward(self, x):
            self.rows[self.used] = x
            self.used += 1
            return self.rows.sum(0)

    with pytest.warns(UserWarning, match="changes used in Python"):
        dtypec.export(Cache(), (torch.ones(2),), "model.dtg")
