from .convex import CvxpyModel as CvxpyModel
from .convex import cvxpy_model as cvxpy_model
from .free_costs import free_cost_model as free_cost_model
from .integer import PyomoModel as PyomoModel
from .integer import pyomo_model as pyomo_model
from .two_level import TwoLevelModel as TwoLevelModel
from .two_level import two_level_model as two_level_model
