"""Networks fitted by backpropagation: those that size themselves, and fixed ones."""
