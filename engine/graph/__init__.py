"""Reading a graph file, and checking its nodes and wiring."""
