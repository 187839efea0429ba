"""Assumed density filtering: probabilistic and expectation backpropagation."""
