from .designs import of_design as of_design
from .page import Report as Report
from .page import save as save
