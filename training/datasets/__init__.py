"""Sets of portraits and of videos with references."""
