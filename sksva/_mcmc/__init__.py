"""Langevin and Hamiltonian sampling of a network's weights."""
