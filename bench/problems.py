"""Models as problems. The examples run on their checkpoints, or on random weights from a kit."""

from dataclasses import replace
from typing import Any

import torch

from dtypec.binding.runtime import Role

from . import exports, formulas, graphs, library, tensor_files
from .contestants import Problem
from .formulas import Tensors
from .library import DTYPES
from .setting import Setting

SHAPES = {"minilm": (8, 128), "gpt2": (1, 256), "llama": (1, 1)}  # batch and length
VOCABULARY = 30000  # ids below this are tokens in all three
WINDOW = 128
SMOLLM2 = {"LAYERS": 30, "WIDTH": 576, "HEADS": 9, "KV_HEADS": 3}


def random_weight(name: str, like: Any, device: str) -> Any:
    """As a model is initialised: small, but about 1 where it scales a normalised row."""
    is_scale = like.ndim == 1 and name.endswith("weight")
    return torch.empty_like(like, device=device).normal_(float(is_scale), 0.02)


def weights(setting: Setting, graph: graphs.Graph, checkpoint: str | None) -> Tensors:
    declared = library.declared(setting, graph, Role.DTYPEC_PARAMS)
    if setting.prepared or not checkpoint:
        return {key: random_weight(key, like, setting.device) for key, like in declared.items()}
    tensors = tensor_files.read(graphs.checkpoint(checkpoint))
    return {key: library.loaded(tensors[key]).to(setting.device) for key in declared}


def inputs(setting: Setting, name: str, position: int = 0) -> Tensors:
    batch, length = SHAPES[name]
    ids = torch.randint(VOCABULARY, (batch, min(length, 8) if setting.smoke else length))
    tensors = {"input_ids": ids}
    if name == "minilm":
        tensors |= {"token_type_ids": torch.zeros_like(ids), "attention_mask": torch.ones_like(ids)}
    if name == "llama":
        tensors["position"] = torch.tensor(position)
    return {key: x.to(setting.device) for key, x in tensors.items()}


def example(setting: Setting, name: str, dtype: str) -> Problem:
    graph = graphs.model(name, dtype)
    tensors = inputs(setting, name), weights(setting, graph, name)
    problem = Problem(graph, getattr(formulas, name), DTYPES[dtype], *tensors, is_frozen=True)
    return with_caches(problem, SMOLLM2) if name == "llama" else problem


def llama_of(setting: Setting, macros: dict[str, int]) -> Problem:
    """The example at another size, in bf16 and on random weights."""
    graph = graphs.llama_of(**macros)
    tensors = inputs(setting, "llama"), weights(setting, graph, None)
    return with_caches(Problem(graph, formulas.llama, torch.bfloat16, *tensors), macros)


def with_caches(problem: Problem, macros: dict[str, int]) -> Problem:
    caches = [f"{i}.{kind}" for i in range(macros["LAYERS"]) for kind in ("keys", "values")]
    shape = (1, macros["KV_HEADS"], WINDOW, macros["WIDTH"] // macros["HEADS"])
    return replace(problem, states=dict.fromkeys(caches, shape), sizes={"window": WINDOW})


def exported(setting: Setting, name: str, dtype: str) -> Problem:
    module, tensors = exports.instance(setting, name, dtype, setting.device)
    graph = exports.graph(setting, name, dtype, module, tensors)
    named = dict(module.named_parameters(remove_duplicate=False))
    named |= module.named_buffers(remove_duplicate=False)
    declared = library.declared(setting, graph, Role.DTYPEC_PARAMS)
    used = {key: named[key] for key in declared}
    return Problem(graph, None, DTYPES[dtype], tensors, used, module=module, is_frozen=True)
