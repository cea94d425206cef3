"""Writing files safely, and recordings of an edge."""
