"""dtypec's benchmarks. `./dev bench` runs them, and docs/performance.md gives the method."""

import sys
from pathlib import Path

# The checkout's package, which has the binding of libdtypec.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))
