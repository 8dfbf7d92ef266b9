"""CUDA graphs. The ops are checked as they are captured, and a replay would add no new types."""

from __future__ import annotations

import itertools
from typing import Any

import torch

from ...patches import Patches
from .streams import construct

_pool_ids = itertools.count(1)
_capturing: list[Graph] = []


class Graph:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._pool = _new_pool()

    def capture_begin(self, *args: Any, **kwargs: Any) -> None:
        _capturing.append(self)

    def capture_end(self, *exception: object) -> None:
        _capturing.remove(self)

    def pool(self) -> tuple[int, int]:
        return self._pool

    def _do_nothing(self, *args: Any, **kwargs: Any) -> None:
        pass

    __enter__, __exit__ = capture_begin, capture_end
    replay = reset = instantiate = register_generator_state = _do_nothing
    enable_debug_mode = debug_dump = _do_nothing


def _new_pool() -> tuple[int, int]:
    return 0, next(_pool_ids)


def _ungraphed(callables: Any, *args: Any, **kwargs: Any) -> Any:
    return callables


def install(patches: Patches) -> None:
    graphs = torch.cuda.graphs
    patches.callback(_capturing.clear)
    construct(patches, graphs.CUDAGraph, Graph)
    if hasattr(torch.accelerator, "Graph"):
        construct(patches, torch.accelerator.Graph, Graph)
    patches.attribute(graphs, "_cuda_isCurrentStreamCapturing", lambda: bool(_capturing))
    patches.attribute(graphs, "_graph_pool_handle", _new_pool)
    patches.function(graphs.make_graphed_callables, _ungraphed)
    patches.attribute(graphs.graph, "default_capture_stream", None)
    patches.attribute(graphs.graph, "__enter__", lambda self: self.cuda_graph.capture_begin())
    patches.attribute(graphs.graph, "__exit__", lambda self, *_: self.cuda_graph.capture_end())
