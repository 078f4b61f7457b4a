"""What a table's columns mean: each role is given a column by its name, and the values are then checked against it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
