"""Help lines quote the user's own code, and following one makes the model clean."""

import re
import runpy

import pytest
import torch
import zoo

import dtypec

BF16 = torch.bfloat16
TORCH = """
import numpy, torch, dtypec, torch.nn.functional as F
class Attention(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k, self.v = (torch.nn.Linear(4, 4) for _ in range(3))
    def forward(self, x):
        return self.q(x) @ self.k(x).T @ self.v(x)
net = torch.nn.Sequential(Attention(), Attention()).bfloat16()
fc = torch.nn.Linear(4, 4).bfloat16()
wide, half = torch.ones(4, 4), torch.ones(4, 4).bfloat16()
"""
JAX = """
import jax, jax.numpy as jnp, dtypec
wide, half = jnp.ones((2, 4)), jnp.ones((4, 4), jnp.bfloat16)
def layer(dtype):
    return {"w": jnp.ones((4, 4), dtype), "b": jnp.ones(4, dtype)}
def mlp(params, x):
    for p in params:
        x = jax.nn.relu(x @ p["w"] + p["b"])
    return x
"""

# Each has the code, with «» round what the help should cast, and the help's own code.
TORCH_CASES = [
    ("report = dtypec.check(net, «wide»)", "wide.to(torch.bfloat16)"),
    (
        'batch = {"input": wide}\nreport = dtypec.check(net, **batch)',
        'batch["input"].to(torch.bfloat16)',
    ),
    (
        "def step(x):\n    alias = x\n    return fc(«x * 2»)\nreport = dtypec.check(step, wide)",
        "(x * 2).to(fc.weight.dtype)",
    ),
    (
        "def step(x):\n    h = x.float()\n    return net(«h»)\nreport = dtypec.check(step, half)",
        "h.to(net[0].q.weight.dtype)",
    ),
    (
        "def step(s, mask):\n    s = s + «mask.to(s.device)»\n    return fc(s)\n"
        "report = dtypec.check(step, half, wide)",
        "mask.to(s.device).to(s.dtype)",
    ),
    (
        "def step(mean, x):\n    return torch.lerp(mean, «x», 0.01)\n"
        "report = dtypec.check(step, wide, half)",
        "x.to(mean.dtype)",
    ),
    (
        "def step(q, mask):\n    return F.scaled_dot_product_attention(q, q, q, «mask»)\n"
        "report = dtypec.check(step, half, wide.half())",
        "mask.to(q.dtype)",
    ),
    (
        "def step(t):\n    e = t.sin()\n    return net(«e»)\nreport = dtypec.check(step, wide)",
        "e.to(net[0].q.weight.dtype)",
    ),
    (
        "def step(x):\n    return fc(«torch.from_numpy(numpy.ones(4))»)\n"
        "report = dtypec.check(step, half)",
        "torch.from_numpy(numpy.ones(4)).to(fc.weight.dtype)",
    ),
    (
        "def step(parts):\n    return torch.cat([parts[0], «parts[1]»])\n"
        "report = dtypec.check(step, [half, wide])",
        "parts[1].to(parts[0].dtype)",
    ),
]
JAX_CASES = [
    (
        'params = [layer("bfloat16"), layer("float32"), layer("bfloat16")]\n'
        "report = dtypec.check(mlp, params, half)",
        "jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), params[1])",
    ),
    (
        "def step(cache, k):\n    return jax.lax.dynamic_update_slice(cache, «k * 2», (0, 0))\n"
        "report = dtypec.check(step, half, wide)",
        "(k * 2).astype(cache.dtype)",
    ),
    (
        "def step(s):\n    return jnp.where(s > 0, s, «jnp.ones(4)»)\n"
        "report = dtypec.check(step, half)",
        "jnp.ones(4).astype(s.dtype)",
    ),
    (
        "def step(x):\n    total = jnp.zeros((4, 4))\n    return jax.lax.add(total, «x»)\n"
        "report = dtypec.check(step, half)",
        "x.astype(total.dtype)",
    ),
]


def code_of(fix):
    return fix.partition(": ")[2]


@pytest.mark.parametrize(
    ("prelude", "case", "expected"),
    [(TORCH, *case) for case in TORCH_CASES] + [(JAX, *case) for case in JAX_CASES],
    ids=[expected for _, expected in TORCH_CASES + JAX_CASES],
)
def test_following_the_help_makes_the_code_clean(tmp_path, prelude, case, expected):
    def run(name, text):
        (tmp_path / name).write_text(prelude + text)
        return runpy.run_path(str(tmp_path / name))["report"]

    (finding,) = run("before.py", re.sub("[«»]", "", case)).findings
    code = code_of(finding.fixes[0])
    assert code == expected
    if "«" in case:
        fixed = re.sub("«.*»", lambda _: code, case)
    else:  # it names a part of an argument, which is cast beforehand
        part = re.search(r"(batch|params)\[.*?\]", code)[0]
        fixed = case.replace("report =", f"{part} = {code}\nreport =")
    assert run("after.py", fixed).findings == []


@pytest.mark.parametrize(
    ("name", "path"),
    [("Llama", "model.layers.1.mlp"), ("Swin", ""), ("AutoencoderKL", "decoder"), ("EVA-02", "")],
)
def test_a_fault_inside_a_library_is_fixed_at_the_users_call(name, path):
    model, inputs = zoo.build(name, BF16)
    key = next(iter(inputs))
    if path:
        model.get_submodule(path).float()
    else:
        inputs[key] = inputs[key].float()
    (error,) = dtypec.check(model, **inputs).findings
    (fix,) = error.fixes
    assert "site-packages" in error.file
    assert " at test_help.py:" in fix
    cast = eval(code_of(fix))
    inputs |= {} if path else {key: cast}
    assert dtypec.check(model, **inputs).errors == []


def test_a_soft_prompt_is_cast_where_it_joins_the_embeddings():
    def step(model, ids, prompt):
        embedded = model.get_input_embeddings()(ids)
        return model(inputs_embeds=torch.cat([prompt, embedded], 1))

    model, _ = zoo.build("Llama", BF16)
    ids, prompt = torch.ones(1, 4, dtype=torch.int64), torch.ones(1, 2, 32)
    (error,) = dtypec.check(step, model, ids, prompt).findings
    assert [code_of(fix) for fix in error.fixes] == ["prompt.to(embedded.dtype)"]
    assert not dtypec.check(step, model, ids, prompt.to(BF16)).findings


def test_a_librarys_line_comes_with_the_users_own_way_out(tmp_path):
    file = tmp_path / "site-packages" / "layers.py"
    file.parent.mkdir()
    file.write_text("def project(h, w):\n    return h @ w\n")
    project = runpy.run_path(str(file))["project"]

    def step(layer, x, t):
        noisy = t * x + (1 - t) * x
        return project(noisy, layer.weight)

    layer, x = torch.nn.Linear(4, 4).to(BF16), torch.ones(4, dtype=BF16)
    (error,) = dtypec.check(step, layer, x, torch.ones(4)).findings
    own = "to leave the library as it is, cast the argument here: noisy.to(layer.weight.dtype)"
    assert own in [note.message for note in error.notes]


def test_finding_a_name_runs_none_of_the_users_code():
    class Holder:
        reads = 0

        @property
        def x(self):
            Holder.reads += 1
            seen.append(Holder.reads)
            return torch.ones(4)

    seen = []
    report = dtypec.check(lambda fc: fc(Holder().x), torch.nn.Linear(4, 4).to(BF16))
    assert seen == [1]
    assert report.findings[0].fixes == ["cast the input: Holder().x.to(fc.weight.dtype)"]


def test_one_odd_bias_is_cast_and_not_the_rest_of_its_layer():
    def step(net, x):
        return net(x)

    net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)).to(BF16)
    net[1].bias.data = net[1].bias.data.float()
    (error,) = dtypec.check(step, net, torch.ones(4, dtype=BF16)).findings
    assert code_of(error.fixes[0]) == "net[1].bias.data = net[1].bias.data.to(torch.bfloat16)"


def test_what_the_user_widened_on_purpose_is_cast_at_the_call_of_a_library(tmp_path):
    file = tmp_path / "site-packages" / "layers.py"
    file.parent.mkdir()
    file.write_text("def project(h, w):\n    return h @ w\n")
    project = runpy.run_path(str(file))["project"]

    def step(layer, x):
        noisy = x + x.float()
        return project(noisy, layer.weight)

    layer, x = torch.nn.Linear(4, 4).to(BF16), torch.ones(4, dtype=BF16)
    (error,) = dtypec.check(step, layer, x).findings
    assert [code_of(fix) for fix in error.fixes] == ["noisy.to(layer.weight.dtype)"]


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.NAdam])
def test_an_optimizer_that_a_cast_left_behind_is_told_to_reload_its_state(kind):
    def step(model, optimizer, x):
        model(x).sum().backward()
        optimizer.step()

    model, x = torch.nn.Linear(4, 4), torch.ones(4, dtype=BF16)
    optimizer = kind(model.parameters())
    step(model, optimizer, x.float())
    model.to(BF16)
    (error,) = dtypec.check(step, model, optimizer, x).findings
    assert '"exp_avg" is f32, but its parameter is bf16' in error.fixes[0]
    eval(code_of(error.fixes[0]))
    assert dtypec.check(step, model, optimizer, x).findings == []
    step(model, optimizer, x)


@pytest.mark.parametrize("kind", [torch.nn.GRU, torch.nn.GRUCell, torch.nn.RNNCell])
def test_a_recurrent_layers_initial_state_is_cast(kind):
    def step(layer, x, hidden):
        return layer(x, hidden)

    arguments = kind(4, 4).to(BF16), torch.ones(1, 4, dtype=BF16), torch.zeros(1, 4)
    with pytest.raises(RuntimeError, match="dtype"):
        step(*arguments)
    (error,) = dtypec.check(step, *arguments).findings
    assert code_of(error.fixes[0]).startswith("hidden.to(")


def test_both_states_of_an_lstm_are_named():
    def step(lstm, x, state):
        return lstm(x, state)

    lstm, state = torch.nn.LSTM(4, 4).to(BF16), (torch.zeros(1, 4), torch.zeros(1, 4))
    (error,) = dtypec.check(step, lstm, torch.ones(1, 4, dtype=BF16), state).findings
    assert re.fullmatch(r"state\[0\]\.to\(.*\), and state\[1\] likewise", code_of(error.fixes[0]))
