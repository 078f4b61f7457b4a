from .documents import json_text as json_text
from .documents import read_json as read_json
from .documents import write_json as write_json
from .quantities import quantity as quantity
from .runs import read_runs as read_runs
from .sheets import write_table as write_table
from .tables import numbers as numbers
from .tables import read_table as read_table
