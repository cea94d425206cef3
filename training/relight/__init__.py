"""Training the neural relighter."""
