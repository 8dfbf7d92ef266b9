"""dtypec's benchmarks. `./dev bench` runs them, and docs/performance.md gives the method."""
