"""dtypec and its peers behind one interface, so that each is timed in the same way."""

from dataclasses import dataclass, field
from typing import Any

import torch

from . import library, torch_ops
from .formulas import Formula, Tensors
from .graphs import Graph
from .setting import Setting


@dataclass(frozen=True)
class Problem:
    graph: Graph
    formula: Formula
    dtype: Any  # that it computes in
    inputs: Tensors
    weights: Tensors = field(default_factory=dict)  # as stored
    states: dict[str, tuple[int, ...]] = field(default_factory=dict)  # shapes; zero at first
    sizes: dict[str, int] = field(default_factory=dict)  # those that no input shows
    is_model: bool = False

    def converted_weights(self) -> Tensors:
        return {name: x.to(self.dtype) for name, x in self.weights.items()}


class Contestant:
    """Only `run` and `wait` are timed. They work on the contestant's own kind of tensor."""

    def __init__(self, setting: Setting) -> None:
        self.on_gpu = setting.device == "cuda"

    def adopt(self, inputs: Tensors) -> Any:
        return inputs

    def run(self, inputs: Any) -> Tensors:
        raise NotImplementedError

    def wait(self, outputs: Tensors) -> None:
        if self.on_gpu:
            torch.cuda.synchronize()

    def states(self) -> Tensors:
        return {}

    def to_torch(self, output: Any) -> Any:
        return output

    def results(self, inputs: Tensors) -> Tensors:
        """Run once, and copy out the outputs and whatever states can be seen."""
        adopted = self.adopt(inputs)
        outputs = self.run(adopted)
        self.wait(outputs)
        return {name: self.to_torch(x).clone() for name, x in (outputs | self.states()).items()}


class Dtypec(Contestant):
    def __init__(self, setting: Setting, problem: Problem, outputs_like: Tensors) -> None:
        super().__init__(setting)
        model = library.Model(setting, problem.graph.file(setting))
        outputs = {name: x.new_zeros(x.shape) for name, x in outputs_like.items()}
        self.session = library.Session(setting, model, problem.weights, outputs)
        for name, size in problem.sizes.items():
            self.session.set_size(name, size)

    def adopt(self, inputs: Tensors) -> Any:
        return library.describe(inputs)

    def run(self, inputs: Any) -> Tensors:
        return self.session.run(inputs)


class Module(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """A formula as compilers expect a model: weights are parameters, and states are buffers."""

    def __init__(self, setting: Setting, problem: Problem) -> None:
        super().__init__()
        self.formula = problem.formula
        self.weights = {name: f"weight{i}" for i, name in enumerate(problem.weights)}
        self.states = {name: f"state{i}" for i, name in enumerate(problem.states)}
        for name, x in problem.converted_weights().items():
            self.register_parameter(self.weights[name], torch.nn.Parameter(x, requires_grad=False))
        for name, shape in problem.states.items():
            zeros = torch.zeros(shape, dtype=problem.dtype, device=setting.device)
            self.register_buffer(self.states[name], zeros)
        self.eval()

    def forward(self, inputs: Tensors) -> Tensors:
        kept = {name: getattr(self, key) for name, key in (self.weights | self.states).items()}
        results = self.formula(torch_ops, inputs | kept)
        for name in self.states:
            new = results.pop(name)
            if new is not kept[name]:
                kept[name].copy_(new)
        return results


class Eager(Contestant):
    def __init__(self, setting: Setting, problem: Problem) -> None:
        super().__init__(setting)
        self.module = self.function = Module(setting, problem)

    def run(self, inputs: Any) -> Tensors:
        outputs: Tensors = self.function(inputs)
        return outputs

    def states(self) -> Tensors:
        return {name: getattr(self.module, key) for name, key in self.module.states.items()}


class Compiled(Eager):
    """Every size is fixed. A model's weights are frozen, which lets them be packed for its BLAS."""

    def __init__(self, setting: Setting, problem: Problem) -> None:
        super().__init__(setting, problem)
        torch.compiler.reset()
        options = {"freezing": True, "triton.cudagraphs": self.on_gpu} if problem.is_model else {}
        self.function = torch.compile(self.module, fullgraph=True, dynamic=False, options=options)


class Xla(Contestant):
    """States are donated, so that they are updated in place."""

    def __init__(self, setting: Setting, problem: Problem) -> None:
        import jax

        from . import jax_ops

        def function(inputs: Tensors, weights: Tensors, states: Tensors) -> tuple[Tensors, Tensors]:
            results = problem.formula(jax_ops, inputs | weights | states)
            new_states = {name: results.pop(name) for name in states}
            return results, new_states

        super().__init__(setting)
        jax.config.update("jax_default_matmul_precision", "highest")  # no TF32, as for the others
        self.jax, self.function = jax, jax.jit(function, donate_argnums=2)
        self.weights = self.adopt(problem.converted_weights())
        dtype = str(problem.dtype).removeprefix("torch.")
        self.kept = {name: jax.numpy.zeros(shape, dtype) for name, shape in problem.states.items()}

    def adopt(self, inputs: Tensors) -> Any:
        return {
            name: self.jax.dlpack.from_dlpack(x if x.is_floating_point() else x.int())
            for name, x in inputs.items()
        }

    def run(self, inputs: Any) -> Tensors:
        outputs: Tensors
        outputs, self.kept = self.function(inputs, self.weights, self.kept)
        return outputs

    def wait(self, outputs: Tensors) -> None:
        self.jax.block_until_ready(outputs or self.kept)

    def to_torch(self, output: Any) -> Any:
        return torch.from_dlpack(output)

    def states(self) -> Tensors:
        return self.kept


class OnnxRuntime(Contestant):
    def __init__(self, setting: Setting, problem: Problem) -> None:
        import onnxruntime

        super().__init__(setting)
        module, path = Module(setting, problem), setting.scratch / "model.onnx"
        self.outputs = list(module(problem.inputs))
        names = {"input_names": list(problem.inputs), "output_names": self.outputs}
        torch.onnx.export(module, (problem.inputs, {}), path, verbose=False, **names)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setting.threads
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def adopt(self, inputs: Tensors) -> Any:
        return {name: x.numpy() for name, x in inputs.items()}

    def run(self, inputs: Any) -> Tensors:
        return dict(zip(self.outputs, self.session.run(self.outputs, inputs), strict=True))

    def to_torch(self, output: Any) -> Any:
        return torch.from_numpy(output)
