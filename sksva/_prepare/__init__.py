"""From checked rows to a problem: weights, inputs, the likelihood and held-out rows."""
