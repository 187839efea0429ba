"""The terms that are added to a network's outputs, and their solver.

    outputs = (1 - the terms' shares) * network(x) + the sum of terms(x)

``base`` has their one interface. The terms are in ``levels``, ``dense``, ``line``, ``trees``,
``monotone``, ``forecast`` and ``extrapolation``. ``_fit`` makes them.
"""
