"""Tiny models of the kinds that need resampling, transposed convolution, sorting or counting."""

import jax
import numpy as np
import pytest
import torch
import zoo
from jax import lax
from jax import numpy as jnp
from support import run_exported
from torch import nn


class UNet(nn.Module):
    """One level, with a size that the stride does not divide."""

    def __init__(self):
        super().__init__()
        self.top = nn.Conv2d(3, 8, 3, padding=1)
        self.down = nn.Sequential(nn.Conv2d(8, 16, 3, 2, 1), nn.InstanceNorm2d(16, affine=True))
        self.up = nn.ConvTranspose2d(16, 8, 3, 2, 1, output_padding=(1, 0))
        self.head = nn.ConvTranspose2d(16, 2, 2, 2)

    def forward(self, x):
        skip = self.top(x).relu()
        return self.head(torch.cat([skip, self.up(self.down(skip).relu())], 1))


def unet():
    return UNet(), {"x": torch.randn(2, 3, 10, 9)}


def dinov2():
    """The image is larger than those it was made for, so position embeddings are resized."""
    options = zoo.VISION | {"num_hidden_layers": 1, "image_size": 24}
    return zoo.from_transformers("Dinov2Model", zoo.pixels, **options)


def decoder():
    autoencoder, _ = zoo.from_diffusers(
        "AutoencoderKL",
        dict,
        block_out_channels=(8, 8),
        layers_per_block=1,
        norm_num_groups=2,
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
    )
    return autoencoder.decoder, {"sample": torch.randn(1, 4, 5, 6)}


def mixtral():
    options = zoo.EXPERTS | {"num_hidden_layers": 1, "num_local_experts": 4}
    return zoo.from_transformers(
        "MixtralModel", lambda: {"input_ids": torch.arange(3, 14)[None]}, **options
    )


@pytest.mark.parametrize("build", [unet, dinov2, decoder, mixtral])
def test_an_export_runs_and_matches_pytorch(build, tmp_path):
    torch.manual_seed(0)
    model, inputs = build()
    outputs = run_exported(model.eval(), (), tmp_path, inputs)
    with torch.no_grad():
        result = model(**inputs)
    key, expected = ("output", result) if torch.is_tensor(result) else next(iter(result.items()))
    assert (outputs[key] - expected).norm() <= 1e-5 * expected.norm()


def test_random_numbers_have_their_distributions(tmp_path):
    """PyTorch's stream differs from dtypec's, so the two are compared by mean and deviation."""

    def draw(x):
        return {
            "uniform": x.clone().uniform_(1, 3),
            "normal": x.clone().normal_(2, 3),
            "exponential": x.clone().exponential_(2),
            "bernoulli": torch.bernoulli(x / 4),
            "randint": torch.randint(2, 6, x.shape).float(),
            "dropout": nn.functional.dropout(x, 0.2),
        }

    torch.manual_seed(0)
    x = torch.ones(100_000)
    outputs = run_exported(draw, (x,), tmp_path)
    for name, expected in draw(x).items():
        five_errors = 5 * float(expected.std()) * (2 / len(x)) ** 0.5
        moments = torch.std_mean(outputs[name]), torch.std_mean(expected)
        torch.testing.assert_close(*moments, rtol=0, atol=five_errors, msg=name)


def test_windows_and_indexing_match_jax(tmp_path):
    def step(x, kernel, bins):
        return (
            lax.conv_transpose(x, kernel, (2, 3), "SAME"),
            lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"),
            jax.image.resize(x, (1, 7, 3, 2), "nearest"),
            jnp.argsort(x, 2),
            jnp.take(x, bins, 1),
            jnp.bincount(bins, length=4),
        )

    rng = np.random.default_rng(0)
    x, kernel = (jnp.asarray(rng.normal(size=shape)) for shape in ((1, 4, 5, 2), (3, 3, 2, 3)))
    arguments = x, kernel, jnp.array([3, 0, 3, 9])
    outputs = run_exported(step, arguments, tmp_path)
    for index, expected in enumerate(step(*arguments)):
        np.testing.assert_allclose(outputs[f"output.{index}"], expected, rtol=1e-5, atol=1e-5)
