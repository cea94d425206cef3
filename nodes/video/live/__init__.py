"""Live cameras: connecting, receiving and checking their clocks."""
