from .curves import as_curves as as_curves
from .reading import Reading as Reading
from .runs import as_runs as as_runs
