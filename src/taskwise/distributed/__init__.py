"""Tables that are too large for one process, as Dask frames. Dask schedules the work and recovers it.

Tasks are adapted independently of each other, so any partition that holds whole tasks can be answered alone.
"""

from taskwise.errors import TaskwiseError

try:
    import dask.dataframe  # noqa: F401
    import distributed  # noqa: F401
except ImportError:
    raise TaskwiseError('This needs Dask. Install the extra: pip install ".[dask]".') from None
