from .designs import of_design as of_design
from .page import Report as Report
from .page import save as save
from .scaling import of_fit as of_fit
from .scaling import of_plan as of_plan
