"""Architectures from transformers, diffusers and timm, tiny and with random weights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

Built = tuple[torch.nn.Module, dict[str, Any]]
ZOO: dict[str, Callable[[], Built]] = {}

LAYERS = {
    "num_hidden_layers": 2,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_attention_heads": 4,
}
TEXT = LAYERS | {"vocab_size": 128, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 2, "head_dim": 8}
EXPERTS = DECODER | {"num_experts_per_tok": 2, "moe_intermediate_size": 32}
VISION = LAYERS | {"image_size": 32, "patch_size": 8}
SEQ2SEQ = {
    "vocab_size": 128,
    "d_model": 32,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
for side in ("encoder", "decoder"):
    SEQ2SEQ |= {f"{side}_layers": 2, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 64}
SEQ2SEQ["decoder_start_token_id"] = 1


def tokens() -> dict[str, Any]:
    ids = torch.randint(3, 128, (2, 12))
    mask = torch.ones_like(ids)
    mask[1, 9:] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.clone()}


def pixels() -> dict[str, Any]:
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def from_transformers(name: str, inputs: Callable[[], dict[str, Any]], **options: Any) -> Built:
    import transformers

    kind = getattr(transformers, name)
    return kind(kind.config_class(**options)), inputs()


def from_diffusers(name: str, inputs: Callable[[], dict[str, Any]], **options: Any) -> Built:
    import diffusers

    return getattr(diffusers, name)(**options), inputs()


def from_timm(name: str, size: int = 64, **options: Any) -> Built:
    import timm

    return timm.create_model(name, num_classes=10, **options), {"x": torch.randn(2, 3, size, size)}


def _transformers(label: str, name: str, inputs: Any, options: dict[str, Any], **more: Any) -> None:
    ZOO[label] = partial(from_transformers, name, inputs, **options | more)


_transformers("BERT", "BertForMaskedLM", tokens, TEXT)
_transformers(
    "DeBERTa-v2",
    "DebertaV2ForMaskedLM",
    tokens,
    TEXT,
    relative_attention=True,
    position_buckets=8,
    pos_att_type=["p2c", "c2p"],
)
_transformers("ModernBERT", "ModernBertForMaskedLM", tokens, TEXT, cls_token_id=1, sep_token_id=2)
_transformers(
    "GPT-2", "GPT2LMHeadModel", tokens, {"vocab_size": 128, "n_embd": 32, "n_layer": 2, "n_head": 4}
)
_transformers("GPT-NeoX", "GPTNeoXForCausalLM", tokens, TEXT)
_transformers(
    "BLOOM",
    "BloomForCausalLM",
    tokens,
    {"vocab_size": 128, "hidden_size": 32, "n_layer": 2, "n_head": 4},
)
_transformers("Llama", "LlamaForCausalLM", tokens, DECODER)
_transformers("Gemma 2", "Gemma2ForCausalLM", tokens, DECODER, sliding_window=8)
_transformers("Qwen3", "Qwen3ForCausalLM", tokens, DECODER)
_transformers("Phi-3", "Phi3ForCausalLM", tokens, DECODER)
_transformers(
    "Mamba",
    "MambaForCausalLM",
    tokens,
    {"vocab_size": 128, "hidden_size": 32, "num_hidden_layers": 2},
)
_transformers(
    "Mixtral", "MixtralForCausalLM", tokens, EXPERTS, num_local_experts=4, output_router_logits=True
)
_transformers(
    "Mixtral, eager experts",
    "MixtralForCausalLM",
    tokens,
    EXPERTS,
    num_local_experts=4,
    experts_implementation="eager",
)
_transformers("Qwen3-MoE", "Qwen3MoeForCausalLM", tokens, EXPERTS, num_experts=4)
_transformers(
    "DeepSeek-V3",
    "DeepseekV3ForCausalLM",
    tokens,
    TEXT,
    num_key_value_heads=4,
    num_experts_per_tok=2,
    moe_intermediate_size=32,
    n_routed_experts=8,
    n_group=2,
    topk_group=1,
    first_k_dense_replace=1,
    kv_lora_rank=16,
    q_lora_rank=16,
    qk_rope_head_dim=8,
    qk_nope_head_dim=8,
    v_head_dim=8,
)
T5 = {
    "vocab_size": 128,
    "d_model": 32,
    "d_kv": 8,
    "d_ff": 64,
    "num_layers": 2,
    "num_heads": 4,
    "decoder_start_token_id": 0,
}
_transformers(
    "Switch",
    "SwitchTransformersForConditionalGeneration",
    tokens,
    T5,
    num_decoder_layers=2,
    num_sparse_encoder_layers=1,
    num_sparse_decoder_layers=1,
    num_experts=4,
)
_transformers("T5", "T5ForConditionalGeneration", tokens, T5)
_transformers("BART", "BartForConditionalGeneration", tokens, SEQ2SEQ)
_transformers(
    "Whisper",
    "WhisperForConditionalGeneration",
    lambda: {"input_features": torch.randn(2, 8, 40), "labels": tokens()["labels"]},
    SEQ2SEQ,
    num_mel_bins=8,
    max_source_positions=20,
)
_transformers(
    "Wav2Vec2",
    "Wav2Vec2Model",
    lambda: {"input_values": torch.randn(2, 400)},
    LAYERS,
    conv_dim=(16, 16),
    conv_stride=(5, 2),
    conv_kernel=(10, 3),
    num_conv_pos_embeddings=8,
    num_conv_pos_embedding_groups=2,
)
_transformers("ViT", "ViTForImageClassification", pixels, VISION)
_transformers(
    "CLIP",
    "CLIPModel",
    lambda: pixels() | {"input_ids": tokens()["input_ids"], "return_loss": True},
    {"text_config": TEXT, "vision_config": VISION, "projection_dim": 16},
)
_transformers(
    "Swin",
    "SwinForImageClassification",
    pixels,
    {
        "image_size": 32,
        "patch_size": 2,
        "embed_dim": 16,
        "depths": [2, 2],
        "num_heads": [2, 2],
        "window_size": 4,
    },
)
_transformers(
    "ResNet",
    "ResNetForImageClassification",
    pixels,
    {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 2]},
)


def _denoising(name: str, shape: tuple[int, ...], text: int = 0, **more: Any) -> dict[str, Any]:
    inputs = {name: torch.randn(shape), "timestep": torch.tensor([10, 500])}
    inputs |= {"encoder_hidden_states": torch.randn(2, 6, text)} if text else {}
    return inputs | {key: make() for key, make in more.items()}


def _sizes() -> torch.Tensor:
    return torch.tensor([[64, 64], [64, 64]])


def _diffusers(label: str, name: str, inputs: Any, **options: Any) -> None:
    ZOO[label] = partial(from_diffusers, name, inputs, **options)


HEADS = {"num_layers": 2, "attention_head_dim": 16, "num_attention_heads": 2}
_diffusers(
    "Stable Diffusion UNet",
    "UNet2DConditionModel",
    partial(_denoising, "sample", (2, 4, 8, 8), 16),
    block_out_channels=(16, 32),
    layers_per_block=1,
    norm_num_groups=8,
    cross_attention_dim=16,
    down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
    up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
)
_diffusers(
    "AutoencoderKL",
    "AutoencoderKL",
    lambda: {"sample": torch.randn(2, 3, 16, 16), "sample_posterior": True},
    block_out_channels=(16, 32),
    norm_num_groups=8,
    down_block_types=("DownEncoderBlock2D",) * 2,
    up_block_types=("UpDecoderBlock2D",) * 2,
)
_diffusers(
    "DiT",
    "DiTTransformer2DModel",
    partial(_denoising, "hidden_states", (2, 4, 8, 8), class_labels=lambda: torch.tensor([1, 2])),
    **HEADS,
    sample_size=8,
)
_diffusers(
    "Stable Diffusion 3",
    "SD3Transformer2DModel",
    partial(
        _denoising,
        "hidden_states",
        (2, 16, 8, 8),
        16,
        pooled_projections=lambda: torch.randn(2, 16),
    ),
    **HEADS,
    sample_size=8,
    joint_attention_dim=16,
    caption_projection_dim=32,
    pooled_projection_dim=16,
    pos_embed_max_size=8,
)
_diffusers(
    "Flux",
    "FluxTransformer2DModel",
    partial(
        _denoising,
        "hidden_states",
        (2, 16, 64),
        16,
        pooled_projections=lambda: torch.randn(2, 16),
        img_ids=lambda: torch.zeros(16, 3),
        txt_ids=lambda: torch.zeros(6, 3),
    ),
    **HEADS,
    num_single_layers=2,
    joint_attention_dim=16,
    pooled_projection_dim=16,
    axes_dims_rope=(4, 6, 6),
)
_diffusers(
    "CogView4",
    "CogView4Transformer2DModel",
    partial(
        _denoising,
        "hidden_states",
        (2, 16, 8, 8),
        16,
        original_size=_sizes,
        target_size=_sizes,
        crop_coords=_sizes,
    ),
    **HEADS,
    text_embed_dim=16,
    time_embed_dim=16,
    condition_dim=8,
)
_diffusers(
    "Wan",
    "WanTransformer3DModel",
    partial(_denoising, "hidden_states", (2, 16, 2, 8, 8), 16),
    **HEADS,
    text_dim=16,
    freq_dim=16,
    ffn_dim=32,
    rope_max_seq_len=16,
)

ZOO["ConvNeXt V2"] = partial(
    from_timm, "convnextv2_atto", depths=(1, 1, 1, 1), dims=(8, 16, 16, 32)
)
ZOO["EfficientNet"] = partial(from_timm, "test_efficientnet")
ZOO["MobileNetV3"] = partial(from_timm, "tf_mobilenetv3_small_075")
ZOO["NFNet"] = partial(from_timm, "test_nfnet")
ZOO["EVA-02"] = partial(from_timm, "eva02_tiny_patch14_224", 56, img_size=56, depth=2)
ZOO["MLP-Mixer"] = partial(from_timm, "mixer_s32_224", img_size=64)


def build(name: str, dtype: torch.dtype = torch.float32) -> Built:
    torch.manual_seed(0)
    model, inputs = ZOO[name]()
    cast = {
        key: value.to(dtype) if torch.is_tensor(value) and value.is_floating_point() else value
        for key, value in inputs.items()
    }
    return torch.nn.Module.to(model, dtype).eval(), cast
