"""A long run against real servers on loopback, with faults thrown at it."""
