"""Speed and memory, as ratios between contenders measured in one run."""
