"""The direct layer: a Bayesian linear layer on fixed features, beside any family's network.

    outputs = levels + (1 - share) * network + share * (line + smooth) + cells + copies

``before`` and ``after`` fit the parts, on either side of the network's training. ``layer``
predicts, and ``stream`` learns from further rows. Each block is a file.
"""
