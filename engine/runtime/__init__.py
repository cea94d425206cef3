"""Running a graph: lanes, stages, workers, supervision and overload."""
