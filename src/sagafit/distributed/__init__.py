"""Workers on Dask, and a linear model's shards."""
