"""The failures that dtypec was founded on, as Python. test_jax.py has the one about cond."""

import pytest
import torch
import torch.distributed as dist
from diffusers import CogView4Transformer2DModel
from support import mark, marks
from torch.distributed import all_gather_object

import dtypec


def add_noise(latents, noise, sigmas):
    return (1.0 - sigmas) * latents + sigmas * noise  # add noise


def diffusion_step(model, batch, cast):
    latents = batch["latents"]
    noise = torch.randn_like(latents)
    noisy = add_noise(latents, noise, batch["sigmas"].view(-1, 1, 1, 1))
    if cast:
        noisy = noisy.to(latents.dtype)
    sizes = torch.tensor([[1024, 1024]], device=latents.device)
    timestep = (batch["sigmas"] * 1000).long()
    prediction = model(noisy, batch["text"], timestep, sizes, sizes, sizes * 0).sample
    loss = torch.nn.functional.mse_loss(prediction.float(), (noise - latents).float())
    loss.backward()
    return loss


def test_cogview4_at_full_size_fails_at_its_patch_projection():
    with torch.device("meta"):
        model = CogView4Transformer2DModel(
            num_layers=28, attention_head_dim=128, num_attention_heads=32, rope_axes_dim=(256, 256)
        )
        batch = {
            "latents": torch.empty(1, 16, 128, 128, dtype=torch.bfloat16),
            "text": torch.empty(1, 224, 4096, dtype=torch.bfloat16),
            "sigmas": torch.empty(1),
        }
    model.to(torch.bfloat16)
    assert sum(weight.numel() for weight in model.parameters()) > 6e9

    (error,) = dtypec.check(diffusion_step, model, batch, cast=False).findings
    assert (error.severity, error.code) == ("error", "operand-mismatch")
    assert error.file.endswith("transformer_cogview4.py")
    assert error.module == "patch_embed.proj"
    assert mark(error.cause.location) == "add noise"
    assert error.fixes == ["cast the input: hidden_states.to(self.proj.weight.dtype)"]
    assert not dtypec.check(diffusion_step, model, batch, cast=True).findings


class VideoEmbedder(torch.nn.Module):
    def __init__(self, cast):
        super().__init__()
        self.cast = cast
        self.proj = torch.nn.Conv3d(4, 1152, (1, 2, 2), stride=(1, 2, 2))

    def forward(self, x):
        x = x.to(self.proj.weight.dtype) if self.cast else x
        return self.proj(x)  # conv


def test_conv_fails_in_two_configurations_of_three():
    x = torch.empty(2, 4, 16, 32, 32, device="meta")
    dtypes = [torch.float32, torch.bfloat16, torch.float16]
    report = dtypec.check(VideoEmbedder(cast=False), x, dtypes=dtypes)
    assert marks(report) == [("operand-mismatch", "conv")]
    (error,) = report.errors
    assert (error.when, error.unless) == (["bf16", "f16"], ["f32"])
    assert error.cause.message == 'f32 comes from the input "x"'
    assert "in configuration bf16, f16; not in f32" in str(report)
    assert not dtypec.check(VideoEmbedder(cast=True), x, dtypes=dtypes).findings


def score_batch(queries):
    rows = torch.tensor([len(queries)], device=queries.device)
    sizes = [torch.zeros_like(rows) for _ in range(dist.get_world_size())]
    dist.all_gather(sizes, rows)  # sizes
    everyone = [queries.new_empty(int(size), 768) for size in sizes]
    dist.all_gather(everyone, queries)
    return torch.cat(everyone).mean()


def validate(batches):
    loss = 0
    for queries in batches:
        loss += score_batch(queries)  # loop
    pickled = torch.zeros(256, dtype=torch.uint8)
    logs = [torch.empty_like(pickled) for _ in range(dist.get_world_size())]
    dist.all_gather(logs, pickled)  # logs
    all_gather_object([None] * dist.get_world_size(), {"loss": loss.item()})
    return loss


@pytest.mark.parametrize("counts", [(3, 2), (2, 3)])
def test_ranks_that_loop_a_different_number_of_times_are_out_of_step(counts):
    batch = torch.empty(32, 768, device="meta")
    (error,) = dtypec.check(validate, dtypec.PerRank([[batch] * n for n in counts])).findings
    assert error.code == "collective-mismatch"
    assert "i64" in error.message
    assert "u8" in error.message
    other = next(note for note in error.notes if note.kind == "related")
    assert {mark(error.location), mark(other.location)} == {"sizes", "logs"}
    assert mark(error.cause.location) == "loop"
    assert "3 times" in error.cause.message
    assert not any("cast" in fix for fix in error.fixes)


def test_ranks_that_agree_on_a_count_and_pad_to_one_size_are_clean():
    agreed = {}

    def validate_in_step(batches):
        count = torch.tensor(len(batches))
        dist.all_reduce(count, dist.ReduceOp.MIN)
        rows = [torch.zeros(1, dtype=torch.int64) for _ in range(2)]
        dist.all_gather(rows, torch.tensor([len(batches[0])]))
        padding = int(max(rows)) - len(batches[0])
        agreed[dist.get_rank()] = int(count), padding
        return validate([torch.nn.functional.pad(x, (0, 0, 0, padding)) for x in batches[:count]])

    batches = dtypec.PerRank([[torch.empty(32, 768)] * 3, [torch.empty(20, 768)] * 2])
    assert not dtypec.check(validate_in_step, batches).findings
    assert agreed == {0: (2, 0), 1: (2, 12)}


def test_ranks_that_loop_alike_are_clean():
    assert not dtypec.check(validate, [torch.empty(32, 768)] * 2, world_size=2).findings
