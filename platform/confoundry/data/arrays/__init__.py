"""From named arrays, as HDF5 and npz files hold them, to demonstrations."""
