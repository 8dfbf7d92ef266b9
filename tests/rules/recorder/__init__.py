"""Records what the real frameworks make of each op. See docs/rule-sets.md."""
