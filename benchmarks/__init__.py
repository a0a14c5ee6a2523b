"""Speed and memory, as ratios to baselines in the same run. See docs/speed.md."""
