"""Training and evaluating CALM-BP."""
