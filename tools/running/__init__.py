"""Jobs, batches and the live page."""
