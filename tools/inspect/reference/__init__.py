"""Descriptions made from the nodes themselves: the reference, the JSON Schema and drawings of graphs."""
