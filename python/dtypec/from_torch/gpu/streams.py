"""Streams and events. A trace has no work in flight, so nothing ever waits."""

from __future__ import annotations

import itertools
import time
from typing import Any

import torch

from ...isolation.hooks import Table
from ...isolation.sandbox import Sandbox
from ...patches import Patches

_CUDA = int(torch._C._autograd.DeviceType.CUDA)
_NativeStream: Any = torch.Stream
_stream_ids = itertools.count(1)


def _index_of(device: Any) -> int:
    return int(torch.cuda._get_device_index(device, optional=True))


class Stream(_NativeStream):
    """It derives from the native class because `Tensor.record_stream` takes no other."""

    def __new__(cls, device: Any = None, priority: int = 0, **ids: int) -> Stream:
        stream: Stream = super().__new__(
            cls, **(ids or cls.ids(next(_stream_ids), _index_of(device)))
        )
        stream.priority = priority
        stream._outer = []
        return stream

    @staticmethod
    def ids(stream_id: int, device_index: int) -> dict[str, int]:
        return {"stream_id": stream_id, "device_index": device_index, "device_type": _CUDA}

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return torch.cuda.Stream

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)

    native_handle = cuda_stream

    def record_event(self, event: Any = None) -> Any:
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Any) -> None:
        pass

    def wait_stream(self, stream: Any) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return bool(torch.cuda.is_current_stream_capturing())

    def __enter__(self) -> Stream:
        self._outer.append(torch.cuda.current_stream())
        torch.cuda.set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        torch.cuda.set_stream(self._outer.pop())


class Event:
    """Times the trace itself, so that a script's throughput is no division by zero."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.device = None
        self._nanoseconds = 0

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return torch.cuda.Event

    def record(self, stream: Any = None) -> None:
        self.device = (stream or torch.cuda.current_stream()).device
        self._nanoseconds = time.perf_counter_ns()

    def elapsed_time(self, end_event: Event) -> float:
        return (end_event._nanoseconds - self._nanoseconds) / 1e6

    def wait(self, stream: Any = None) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def query(self) -> bool:
        return True


def install(patches: Patches) -> None:
    """The classes keep their identity, since other modules hold them."""

    def external(stream_ptr: int, device: Any = None, **kwargs: Any) -> Stream:
        return Stream(**Stream.ids(stream_ptr, _index_of(device)))

    construct(patches, torch.cuda.Stream, Stream)
    construct(patches, torch.cuda.ExternalStream, external)
    construct(patches, torch.cuda.Event, Event)
    patches.attribute(torch.cuda.Stream, "priority_range", staticmethod(lambda: (0, -3)))


def construct(patches: Patches, kind: type, make: Any) -> None:
    """Makes calling a class, which must define `__new__`, give what `make` gives."""
    patches.attribute(kind, "__new__", staticmethod(lambda cls, *a, **k: make(*a, **k)))


def _is_on_cpu(args: Any, kwargs: Any) -> bool:
    return str(kwargs.get("device", args[0] if args else None)) == "cpu"


def _any_stream(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 3:
        return Stream(**Stream.ids(*args[:2]))
    return (function if _is_on_cpu(args, kwargs) else Stream)(*args, **kwargs)


def _any_event(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return (function if _is_on_cpu(args, kwargs) else Event)(*args, **kwargs)


HOOKS: Table = {"torch:Stream": _any_stream, "torch:Event": _any_event}
