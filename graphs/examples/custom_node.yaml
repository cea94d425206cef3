# The heart_rate graph with an extractor of one's own, from the Python file beside this one.
version: 1
include: heart_rate

nodes:
  pulse:
    type: green_red.py:GreenRed
    red_share: 0.8
    inputs: {window: window.window}
