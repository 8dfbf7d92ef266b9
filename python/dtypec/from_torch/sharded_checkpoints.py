"""torch.distributed.checkpoint, whose planners and writers need real ranks and real storage.

A traced save writes the whole state dict, as torch.save would, in place of the folder's metadata.
"""

from __future__ import annotations

import zipfile
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import torch

from ..isolation.hooks import Table
from ..isolation.sandbox import Sandbox
from .nesting import mapped
from .untraced import untraced

_PACKAGE = "torch.distributed.checkpoint"


def _metadata_file(storage: Any) -> Path | None:
    folder = str(getattr(storage, "path", "://"))
    return None if "://" in folder else Path(folder, ".metadata")


def _meet_other_ranks(options: dict[str, Any]) -> None:
    """Planning is a collective, so a rank that saves or loads alone waits for ever."""
    is_alone = options.get("no_dist") or not options.get("use_collectives", True)
    if torch.distributed.is_initialized() and not is_alone:
        torch.distributed.barrier(options.get("process_group"))


def _save(
    sandbox: Sandbox,
    function: Any,
    /,
    state_dict: Any,
    storage_writer: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    from torch.distributed.checkpoint import Metadata
    from torch.distributed.checkpoint._nested_dict import flatten_state_dict

    _meet_other_ranks(kwargs)
    file = _metadata_file(storage_writer)
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as stream:
            torch.save(flatten_state_dict(state_dict)[0], stream)
    return Metadata({})


def _save_in_background(sandbox: Sandbox, function: Any, /, state_dict: Any, **kwargs: Any) -> Any:
    from torch.distributed import checkpoint

    kept = {"checkpoint_id", "storage_writer", "process_group", "no_dist", "use_collectives"}
    places = {key: kwargs[key] for key in kwargs.keys() & kept}
    done: Any = Future()
    done.set_result(checkpoint.save(state_dict, **places))
    # It serves for an AsyncSaveResponse too.
    done.staging_completion = done.upload_completion = done
    return done


def _load(
    sandbox: Sandbox,
    function: Any,
    /,
    state_dict: Any,
    storage_reader: Any,
    *args: Any,
    **kwargs: Any,
) -> None:
    from torch.distributed.checkpoint._nested_dict import flatten_state_dict
    from torch.distributed.checkpoint._traverse import set_element

    _meet_other_ranks(kwargs)
    targets, paths = flatten_state_dict(state_dict)
    file = _metadata_file(storage_reader)
    if file and zipfile.is_zipfile(file):
        loaded = torch.load(file, weights_only=False)
    else:
        traced = mapped(torch.Tensor.detach, targets)
        with untraced():
            loaded = mapped(lambda x: torch.zeros(x.shape, dtype=x.dtype), traced)
            function(loaded, storage_reader, no_dist=True, planner=kwargs.get("planner"))
    with torch.no_grad():
        for name in [name for name in targets if name in loaded]:
            if isinstance(targets[name], torch.Tensor):
                targets[name].copy_(loaded[name])
            else:
                set_element(state_dict, paths[name], loaded[name])


HOOKS: Table = {
    f"{_PACKAGE}.state_dict_saver:_save_state_dict": _save,
    f"{_PACKAGE}.state_dict_saver:async_save": _save_in_background,
    f"{_PACKAGE}.state_dict_loader:_load_state_dict": _load,
}
