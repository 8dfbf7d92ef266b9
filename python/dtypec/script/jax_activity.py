"""What a JAX script has done so far."""

from __future__ import annotations

from ..patches import Patches
from .activity import Activity


class JaxActivity(Activity):
    def __init__(self, patches: Patches) -> None:
        pass
