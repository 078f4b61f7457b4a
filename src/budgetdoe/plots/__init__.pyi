from . import designs as designs
from . import scaling as scaling
from . import selection as selection
from .base import save as save
