"""Code that a training script gets to only late, rarely, or for certain values."""

# ruff: noqa: F401, F811 (the fixtures are imported)
import pytest
from test_scripts import JAX, RANKS, check, folder, line_of

BUG = "model(torch.ones(4).cuda().half())"
EPOCHS = "for epoch in range(50):\n  for (x,) in loader(50): step(x)\n  score = model(x).mean()\n"

LATE = {
    "a tensor's record": f"best = 9.0\n{EPOCHS}  if score < best: {BUG}",
    "a stored record": f"best = 0\n{EPOCHS}  is_best = score.item() > best\n  if is_best: {BUG}",
    "patience": f"bad = 0\n{EPOCHS}  if epoch:\n    bad += 1\n    if bad >= 5: {BUG}; break",
    "any counter": f"n = 0\nfor _ in range(5000):\n  step(); n += 2\n  if n > 999: {BUG}",
    "the clock": f"import time\nend = time.time() + 1e6\n{EPOCHS}  if time.time() > end: {BUG}",
    "a goal": f"{EPOCHS}  val_acc = score.item()\n  if val_acc > 0.9: {BUG}; break",
    "a batch": f"for i, _ in enumerate(loader(90), 1):\n  step()\n  if i == 50: {BUG}",
    "a milestone": f"steps = 0\n{EPOCHS}  steps += 50\n  if steps in (500, 900): {BUG}",
    "a finite loss": f"{EPOCHS}  if not torch.isfinite(score).all(): continue\n  {BUG}",
}


@pytest.mark.parametrize("text", LATE.values(), ids=LATE)
def test_a_late_bug_is_found(check, folder, text):
    (finding,) = check(text).findings
    assert BUG in line_of(finding, folder)


def test_a_loop_stops_by_the_iterations_that_it_tests_for(check):
    text = """
        def adjust(e):
            if e in [30, 60]: print("> decay", e)
        losses = []
        for e in range(90):
            adjust(e)
            for (x,) in loader(50):
                step(x)
                if e + 1 == 3: print("> third")
            if 40 < e < 50: print("> window", e)
            losses.append(0.5)
            assert len(losses) == e + 1
    """
    result = check(text)
    assert result.status == 0
    assert result.printed == [*["third"] * 2, "decay 30", "window 41", "decay 60"]


def test_ranks_stop_by_the_same_iterations(check):
    text = """
for i in range(1000):
    step()
    if rank == 0 and i == 100: print("> log")
    dist.all_reduce(torch.ones(1).cuda())
    if i == 500: break
print(">", i)
"""
    result = check(RANKS + text, "--world-size=2")
    assert (result.status, result.printed) == (0, ["log", "500", "500"])


def test_training_starts_once_a_buffer_is_full(check):
    text = """
        import random
        memory = []
        def learn():
            if len(memory) < 40: return
            step(torch.stack(random.sample(memory, 40)))
        for episode in range(600):
            for _ in range(10):
                with torch.no_grad(): memory.append(model(torch.ones(4).cuda()))
                learn()
    """
    result = check(text)
    assert result.status == 0
    assert 0 < result.steps < 20


NEED_MORE = {
    "the last checkpoint": f"{EPOCHS}  open(str(epoch), 'w').close()\n"
    "  if epoch: os.remove(str(epoch - 1))",
    "a count of samples": "seen = 0\nfor (x,) in loader(50): step(x); seen += 1\nassert seen == 50",
    "a count of hits": "step()\nhits = model(torch.ones(4)).sum().item()" + "\n" * 20 + "1 / hits",
}


@pytest.mark.parametrize("text", NEED_MORE.values(), ids=NEED_MORE)
def test_a_correct_script_is_not_stopped_by_what_the_check_left_out(check, text):
    result = check(text)
    assert (result.status, result.finished) == (0, True)


def test_guessed_probabilities_and_labels_are_valid(check):
    text = """
        import numpy as np
        step()
        np.random.choice(4, p=model(torch.ones(3, 4).cuda()).softmax(1)[0].detach().cpu().numpy())
        print(">", sorted(set(torch.randint(2, 6, (100,)).tolist())))
    """
    result = check(text)
    assert (result.status, result.printed) == (0, ["[2, 3, 4, 5]"])


def test_a_setting_is_never_flipped_and_its_branch_is_listed(check, folder):
    text = f"def probe(): {BUG}\nevery = 0\n{EPOCHS}  if every > 0:\n    probe()"
    result = check(text)
    assert result.status == 0
    assert [line_of(place, folder) for place in result.unreached] == ["probe()"]


def test_device_get_gives_an_array_of_numpy(check):
    text = """
        params, loss = step(weights(jnp.float32), jnp.ones(1 << 16))
        action, params = jax.device_get((jnp.argmax(loss[None]), params))
        print(">", type(action).__name__, params["w"].shape)
    """
    assert check(text, start=JAX).printed == ["ndarray (65536, 65536)"]
