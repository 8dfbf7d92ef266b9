"""The example models as problems: on their checkpoints, or on random weights from a kit."""

from dataclasses import replace
from typing import Any

import torch

from . import formulas, graphs, library, tensor_files
from .contestants import Problem
from .formulas import Tensors
from .library import DTYPES
from .setting import Setting

SHAPES = {"minilm": (8, 128), "gpt2": (1, 256), "llama": (1, 1)}  # batch and length
VOCABULARY = 30000  # ids below this are tokens in all three
WINDOW = 128


def loaded(stored: tensor_files.Stored) -> Any:
    return torch.frombuffer(stored.data, dtype=DTYPES[stored.dtype]).view(stored.shape).clone()


def stored(x: Any) -> tensor_files.Stored:
    dtype = next(name for name, each in DTYPES.items() if each == x.dtype)
    return tensor_files.Stored(dtype, x.shape, x.cpu().flatten().view(torch.uint8).numpy().data)


def random_weight(name: str, like: Any) -> Any:
    """As a model is initialised: small, but about 1 where it scales a normalised row."""
    is_scale = like.ndim == 1 and name.endswith("weight")
    return (torch.randn(like.shape) * 0.02 + is_scale).to(like.dtype)


def weights(setting: Setting, name: str, graph: graphs.Graph) -> Tensors:
    declared = library.Model(setting, graph.file(setting)).params()
    if setting.prepared:
        return {key: random_weight(key, like) for key, like in declared.items()}
    checkpoint = tensor_files.read(graphs.checkpoint(name))
    return {key: loaded(checkpoint[key]) for key in declared}


def inputs(setting: Setting, name: str, position: int = 0) -> Tensors:
    batch, length = SHAPES[name]
    ids = torch.randint(VOCABULARY, (batch, min(length, 8) if setting.smoke else length))
    tensors = {"input_ids": ids}
    if name == "minilm":
        tensors |= {"token_type_ids": torch.zeros_like(ids), "attention_mask": torch.ones_like(ids)}
    if name == "llama":
        tensors["position"] = torch.tensor(position)
    return {key: x.to(setting.device) for key, x in tensors.items()}


def model(setting: Setting, name: str, dtype: str) -> Problem:
    graph = graphs.model(name, dtype)
    placed = {key: x.to(setting.device) for key, x in weights(setting, name, graph).items()}
    formula = getattr(formulas, name)
    problem = Problem(graph, formula, DTYPES[dtype], inputs(setting, name), placed, is_model=True)
    if name != "llama":
        return problem
    caches = [f"{i}.{kind}" for i in range(formulas.LLAMA_LAYERS) for kind in ("keys", "values")]
    shape = (1, formulas.LLAMA_KV_HEADS, WINDOW, formulas.LLAMA_DEPTH)
    return replace(problem, states=dict.fromkeys(caches, shape), sizes={"window": WINDOW})
