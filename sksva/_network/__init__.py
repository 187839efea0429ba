"""Networks with point-valued weights: their layout, gradients and optimisers."""
