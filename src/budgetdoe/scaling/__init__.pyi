from .fitting import fit as fit
from .forecast import Fit as Fit
from .laws import LAWS as LAWS
from .laws import Law as Law
from .laws import expression_law as expression_law
