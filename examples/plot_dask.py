"""
Fitting data beyond memory
==========================

PBP fits a Dask frame on the active client's workers, and gives an ordinary estimator. Here the
workers are threads, and the frame is small. For real work, start ``LocalCluster()`` in a script's
``if __name__ == "__main__":`` block, and use ``dask.dataframe.read_parquet``.
"""

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from sksva import PBPRegressor
from sksva.plotting import PredictionBandDisplay


def partition(seed: int) -> pd.DataFrame:
    """Return some rows, whose noise grows with x."""
    x = (rng := np.random.default_rng(seed)).uniform(0, 6, 15_000)
    return pd.DataFrame({"x": x, "y": rng.normal(np.sin(x), 0.05 + x / 15)})


frame = dd.from_map(partition, range(4))
model = PBPRegressor(n_members=2, max_iter=3, random_state=0)
with LocalCluster(n_workers=2, processes=False, dashboard_address=None) as cluster, Client(cluster):
    model.fit(frame[["x"]], frame["y"])
    print("Mean std:", model.predict_std(frame[["x"]]).mean().compute())

new = partition(9)[:400]
PredictionBandDisplay.from_estimator(model, new[["x"]], new["y"])
plt.show()
