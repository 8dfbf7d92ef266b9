"""The caching allocator's statistics. A trace allocates nothing, so every count is zero."""

from __future__ import annotations

from typing import Any

_BY_POOL = """
    allocation segment active inactive_split
    allocated_bytes reserved_bytes active_bytes inactive_split_bytes requested_bytes
""".split()
_COUNTERS = """
    num_alloc_retries num_ooms num_oom_rejections max_split_size
    num_sync_all_streams num_device_alloc num_device_free
""".split()


def _statistic() -> dict[str, int]:
    return dict.fromkeys(("current", "peak", "allocated", "freed"), 0)


def statistics(device: int) -> dict[str, Any]:
    pools = ("all", "small_pool", "large_pool")
    return {
        **{name: {pool: _statistic() for pool in pools} for name in _BY_POOL},
        **dict.fromkeys(_COUNTERS, 0),
        "oversize_allocations": _statistic(),
        "oversize_segments": _statistic(),
    }


def host_statistics() -> dict[str, Any]:
    names = ("allocations", "active_requests", "allocated_bytes", "active_bytes")
    return {name: _statistic() for name in names} | {"num_host_alloc": 0, "num_host_free": 0}


def snapshot(*options: Any) -> dict[str, Any]:
    return {"segments": [], "device_traces": []}
