"""Array stores: HDF5, Zarr, NumPy and LMDB."""
