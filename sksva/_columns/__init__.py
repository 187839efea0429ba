"""How the user's columns become a network's inputs."""
