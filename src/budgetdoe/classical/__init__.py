"""Designs known in closed form: unit-norm rows, and a line in log compute under three kinds of budget."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
