"""Messages between threads and processes: the codec, edges with credits, and joins."""
