"""Earlier formats of a pickle: their migrations, and the state that only they have."""
