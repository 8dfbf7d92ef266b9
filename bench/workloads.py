"""Small models with a loss, which torch.compile's back ends are given to train and to run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

Tensors = dict[str, Any]

WIDTH, HEADS, LAYERS, VOCABULARY, CLASSES = 256, 4, 4, 4096, 100
GPU_BATCH_FACTOR = 32
# Otherwise the first step sets the problem's type, and Dynamo compiles the model again.
CLASSIFIER: dict[str, Any] = {"num_labels": CLASSES, "problem_type": "single_label_classification"}


@dataclass(frozen=True)
class Workload:
    module: Callable[[int], Any]  # with this many layers
    inputs: Callable[[int], Tensors]  # for a batch of this size
    batch: int


def llama(layers: int) -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=WIDTH,
        intermediate_size=768,
        num_hidden_layers=layers,
        num_attention_heads=HEADS,
        num_key_value_heads=HEADS // 2,
        use_cache=False,
    )
    return LlamaForCausalLM(config)


def encoder_sizes(layers: int) -> dict[str, Any]:
    return {
        "hidden_size": WIDTH,
        "intermediate_size": 4 * WIDTH,
        "num_hidden_layers": layers,
        "num_attention_heads": HEADS,
    }


def bert(layers: int) -> Any:
    from transformers import BertConfig, BertForMaskedLM

    return BertForMaskedLM(BertConfig(vocab_size=VOCABULARY, **encoder_sizes(layers)))


def vit(layers: int) -> Any:
    from transformers import ViTConfig, ViTForImageClassification

    config = ViTConfig(image_size=64, patch_size=8, **CLASSIFIER, **encoder_sizes(layers))
    return ViTForImageClassification(config)


def resnet(layers: int) -> Any:
    """ResNet-18, at four stages."""
    from transformers import ResNetConfig, ResNetForImageClassification

    widths = [64 << stage for stage in range(layers)]
    config = ResNetConfig(
        layer_type="basic", depths=[2] * layers, hidden_sizes=widths, **CLASSIFIER
    )
    return ResNetForImageClassification(config)


class Denoiser(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, layers: int) -> None:
        from diffusers import DiTTransformer2DModel

        super().__init__()
        self.model = DiTTransformer2DModel(
            num_attention_heads=HEADS,
            attention_head_dim=WIDTH // HEADS,
            num_layers=layers,
            sample_size=16,
            num_embeds_ada_norm=CLASSES,
        )

    def forward(self, labels: Any = None, **inputs: Any) -> Tensors:
        noise = self.model(**inputs).sample
        if labels is None:
            return {"logits": noise}
        return {"loss": torch.nn.functional.mse_loss(noise.float(), labels)}


def texts(batch: int) -> Tensors:
    ids = torch.randint(VOCABULARY, (batch, 128))
    return {"input_ids": ids, "labels": ids.clone()}


def padded_texts(batch: int) -> Tensors:
    lengths = torch.linspace(128, 96, batch)[:, None]
    return texts(batch) | {"attention_mask": (torch.arange(128) < lengths).long()}


def images(batch: int) -> Tensors:
    pixels = torch.randn(batch, 3, 64, 64)
    return {"pixel_values": pixels, "labels": torch.randint(CLASSES, (batch,))}


def latents(batch: int) -> Tensors:
    return {
        "hidden_states": torch.randn(batch, 4, 16, 16),
        "timestep": torch.randint(1000, (batch,)),
        "class_labels": torch.randint(CLASSES, (batch,)),
        "labels": torch.randn(batch, 4, 16, 16),
    }


WORKLOADS = {
    "llama": Workload(llama, texts, 4),
    "bert": Workload(bert, padded_texts, 4),
    "vit": Workload(vit, images, 8),
    "resnet": Workload(resnet, images, 8),
    "dit": Workload(Denoiser, latents, 8),
}


def build(name: str, is_tiny: bool = False, device: str = "cpu") -> tuple[Any, Tensors]:
    """The module and its inputs, which are the same each time."""
    torch.manual_seed(0)
    workload = WORKLOADS[name]
    batch = 2 if is_tiny else workload.batch * (GPU_BATCH_FACTOR if device == "cuda" else 1)
    module, inputs = workload.module(1 if is_tiny else LAYERS), workload.inputs(batch)
    return module.to(device), {key: x.to(device) for key, x in inputs.items()}


def step(module: Any, inputs: Tensors, is_training: bool, dtype: str) -> Tensors:
    """Forward and backward, for the loss and the gradients; or forward alone, for the logits."""
    device = inputs["labels"].device.type
    autocast = torch.autocast(device, torch.bfloat16, enabled=dtype == "bf16")
    if not is_training:
        with torch.no_grad(), autocast:
            unlabelled = {key: x for key, x in inputs.items() if key != "labels"}
            return {"logits": module(**unlabelled)["logits"]}
    module.zero_grad()
    with torch.enable_grad():
        with autocast:
            loss = module(**inputs)["loss"]
        loss.backward()
    return {"loss": loss.detach()}
