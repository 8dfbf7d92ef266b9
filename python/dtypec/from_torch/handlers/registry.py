"""The table of handlers. Each takes the mode, and then the call's own arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    pass

Handler = Callable[..., Any]
_Function = TypeVar("_Function", bound=Handler)
HANDLERS: dict[str, Handler] = {}


def handles(names: str) -> Callable[[_Function], _Function]:
    def register(handler: _Function) -> _Function:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


def answer(value: Any) -> Handler:
    return lambda mode, *args, **kwargs: value


def ask_fake(name: str) -> Handler:
    return lambda mode, x, *args, **kwargs: getattr(mode.tracer.fake(x), name)(*args, **kwargs)
