"""Random generators. Every one can really draw numbers on the CPU, whatever device it claims."""

from __future__ import annotations

import struct
from typing import Any

import torch

from ...patches import Patches

_CUDA_STATE = struct.Struct("<QQ")  # the seed and the offset


class _AnyGenerator(type(torch._C.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch._C.Generator)


class Generator(torch._C.Generator, metaclass=_AnyGenerator):
    """Stands for `torch.Generator`."""

    def __new__(cls, device: Any = "cpu") -> Generator:
        generator: Generator = super().__new__(cls if str(device) == "cpu" else CudaGenerator)
        return generator

    def __init__(self, device: Any = "cpu") -> None:
        pass

    def set_state(self, new_state: Any) -> Generator:
        """A state that the trace has saved or computed has no values, and changes nothing."""
        with torch._C.DisableTorchFunction():
            if not new_state.is_meta:
                self._set_real_state(new_state)
        return self

    def _set_real_state(self, state: Any) -> None:
        super().set_state(state)


class CudaGenerator(Generator):
    def __init__(self, device: Any) -> None:
        self._index = torch.cuda._get_device_index(device, optional=True)
        self._offset = 0

    @property
    def device(self) -> Any:
        return torch.device("cuda", self._index)

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> Generator:
        self._offset = offset
        return self

    def get_state(self) -> Any:
        state = bytearray(_CUDA_STATE.pack(self.initial_seed(), self._offset))
        with torch._C.DisableTorchFunction():
            return torch.frombuffer(state, dtype=torch.uint8)

    def _set_real_state(self, state: Any) -> None:
        if state.numel() == _CUDA_STATE.size:
            self.__setstate__(_CUDA_STATE.unpack(bytes(state.tolist())))

    def graphsafe_get_state(self) -> Generator:
        return self

    def graphsafe_set_state(self, new_state: Any) -> Generator:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return CudaGenerator, (self._index,), (self.initial_seed(), self._offset)

    def __setstate__(self, state: tuple[int, int]) -> None:
        seed, self._offset = state
        self.manual_seed(seed)


def install(patches: Patches) -> None:
    patches.attribute(torch, "Generator", Generator)
