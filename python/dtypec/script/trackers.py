"""Turns experiment trackers off.

Weights & Biases has a mode for that, which keeps `wandb.config` working. TensorBoard only writes
files, and is spared the values that a trace does not have. The others can be pointed at a server by
an argument, whatever the environment says, so each is replaced by a module that does nothing.
"""

from __future__ import annotations

import importlib.metadata
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import FunctionType, ModuleType
from typing import Any

from ..isolation.hooks import Table, each
from ..isolation.sandbox import Sandbox

REPLACED = frozenset(
    """aim clearml codecarbon comet_ml dagshub dvclive mlflow neptune neptune_scale swanlab trackio
    visdom""".split()
)
_ENVIRONMENT = {
    "WANDB_MODE": "disabled",
    "WANDB_SILENT": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WEAVE_DISABLED": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MPLBACKEND": "agg",  # so that `plt.show()` does not wait
}
_SUMMARIES = " ".join(
    f"SummaryWriter.add_{kind}"
    for kind in """scalar scalars histogram image images image_with_boxes figure video audio text
    graph embedding pr_curve mesh hparams tensor""".split()
)


def turn_off() -> None:
    os.environ |= _ENVIRONMENT
    sys.meta_path.insert(0, _Importer())


class _InertType(type):
    def __getattr__(cls, name: str) -> Any:
        return _attribute(name)


class Inert(metaclass=_InertType):
    """Whatever is asked of it gives another. It can be called, entered, indexed or derived from."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return _attribute(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_decorator = len(args) == 1 and isinstance(args[0], FunctionType) and not kwargs
        return args[0] if is_decorator else Inert()

    def __enter__(self) -> Inert:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __getitem__(self, key: Any) -> Inert:
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def __str__(self) -> str:
        return "dtypec"

    __fspath__ = __str__

    def __format__(self, specification: str) -> str:
        return str(self)


def _attribute(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if name.endswith(("Error", "Exception")):
        return type(name, (Exception,), {})
    return type(name, (Inert,), {}) if name[:1].isupper() and not name.isupper() else Inert()


class _InertModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name != "__version__":
            return vars(self).setdefault(name, _attribute(name))
        return importlib.metadata.version(self.__name__.partition(".")[0])

    def __call__(self, *args: Any, **kwargs: Any) -> Inert:
        return Inert()


class _Importer:
    """A tracker that is not installed stays so."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top = name.partition(".")[0]
        found = PathFinder.find_spec(top) if top in REPLACED else None
        if not found or not found.submodule_search_locations or not found.origin:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _InertModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _skip(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return None


def _pretend(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return Inert()


def _start_disabled(sandbox: Sandbox, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs | {"mode": "disabled"})


def _name_repository(sandbox: Sandbox, function: Any, api: Any, /, *args: Any, **kw: Any) -> Any:
    name = args[0] if args else kw["repo_id"]
    url = sys.modules["huggingface_hub.hf_api"].RepoUrl
    return url(f"{api.endpoint}/{name if '/' in name else f'dtypec/{name}'}", api.endpoint)


def _on_hub(names: str, handler: Any) -> Table:
    return each("huggingface_hub.hf_api", " ".join(f"HfApi.{x}" for x in names.split()), handler)


HOOKS: Table = {
    "wandb:init": _start_disabled,
    **each("wandb", "login sweep", _pretend),
    **each("torch.utils.tensorboard.writer", _SUMMARIES, _skip),
    **each("tensorboardX.writer", _SUMMARIES, _skip),
    **_on_hub("create_repo", _name_repository),
    **_on_hub("create_branch create_tag delete_repo delete_branch delete_tag move_repo", _skip),
    **_on_hub("update_repo_settings super_squash_history", _skip),
}
