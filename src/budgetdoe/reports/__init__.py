"""One self-contained HTML page about a design, a plan or a fit, for a reader who does not code."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
