"""Forecasts: what happens after the last training date.

Beyond it the network and the direct layer see that date, but the true hour and weekday. All that
this held model leaves unexplained in the past is drift, which a structural time series model
follows (Harvey, 1989): one for all rows, and one for each series. ``states`` has that model,
``estimation`` finds its variances, and ``drift`` makes its readings. ``_terms.forecast`` predicts.
"""
