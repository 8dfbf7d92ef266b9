"""The PyTorch tracer, whose entry points are in tracing.py.

Nothing is imported here, since the back end of torch.compile needs `ops` and `table` alone.
"""
