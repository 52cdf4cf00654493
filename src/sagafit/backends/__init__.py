"""Where steps run, other than in the calling thread: on threads, or on Dask."""
