"""Dask frames: data in partitions, of which no process holds all.

``frames`` has the lazy predictions, and takes a sample from all partitions. An ordinary fit to that
sample settles the inputs, the likelihood and the direct layer. Before it is calibrated, ``rest``
has workers teach its groups and its members all the other rows.
"""
