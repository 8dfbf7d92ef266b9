"""Backward passes, on PyTorch's own autograd engine.

Fake tensors are real tensors to autograd. A view keeps the node that PyTorch gave it, and any other
op gets a light one (nodes.py). `backward()` runs the engine over that graph with the tracer on
(engine.py), so whatever Python it calls is traced as forward code is: custom functions
(functions.py), hooks (hooks.py) and the recomputation of checkpoints (checkpoints.py). The
transforms of torch.func are reduced to the same graph (transforms.py).
"""
