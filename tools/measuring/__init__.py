"""One result for a whole video: `rppg-engine measure`, `api.measure` and `api.monitor`."""
