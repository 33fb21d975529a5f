"""Times Pirogue beside its peers, turn by turn, for docs/performance.md."""
