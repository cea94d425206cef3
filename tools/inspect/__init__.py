"""Looking at a camera, a graph or a run's records."""
