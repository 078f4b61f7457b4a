import sys

from budgetdoe.cli import main

sys.exit(main())
