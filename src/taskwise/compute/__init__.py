"""How work is carried out: devices, precision, prefetching, random draws and progress."""
