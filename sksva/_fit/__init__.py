"""The recipes of ``fit`` and ``partial_fit``: preparation, held-out rows, trials and each step."""
