"""Lowers graphs of ATen ops, as AOTAutograd and torch.export make them, to the model language.

    types.py      a fake tensor's dtype, sizes and strides, in the language's terms
    table.py      the translation of each op. `ops/` fills it
    formula.py    arithmetic on expressions, for those translations
    axes.py       reductions, slices and positions, likewise
    opmath.py     the dtypes in which PyTorch's elementwise kernels compute
    probes.py     the roundings that differ between releases of PyTorch
    reals.py      Python floats that are computed from run-time sizes
    lowering.py   translates one node, and has the builder confirm the result

These rewrite a graph first, with the helpers in rewrite.py and the ops in scaled.py:

    fakes.py        corrects the dtypes that fake kernels give to a norm's statistics
    foreach.py      gives each tensor of a `_foreach_` op its own op
    recompose.py    joins the in-place ops that Dynamo takes apart
    optimizers.py   gives torch.optim's steps their eager arithmetic

A translation keeps the roundings of PyTorch's own kernel. An op that cannot be said so is declined.
"""
