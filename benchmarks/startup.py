"""Seconds for whole commands in a new process, start-up included. The status is 1 if a median misses its limit.

python benchmarks/startup.py
"""

import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time

PROGRAMS = {"python": sys.executable, "budgetdoe": shutil.which("budgetdoe", path=sysconfig.get_path("scripts"))}
LIMITS = {
    ("python", "-c", "import budgetdoe"): 0.3,
    ("budgetdoe", "--help"): 0.3,
    ("budgetdoe", "plan", "--help"): 0.3,
    ("budgetdoe", "plan", "--budget", "1e21", "--target", "1e23", "--out", "plan.csv"): 3,
}


def seconds(program, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([PROGRAMS[program], *arguments], cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


missed = False
print(f"{'wall seconds, 5 runs':60}{'median':>8}{'slowest':>9}{'limit':>7}")
for command, limit in LIMITS.items():
    times = [seconds(*command) for _ in range(5)]
    missed |= statistics.median(times) > limit
    print(f"{subprocess.list2cmdline(command):60}{statistics.median(times):8.2f}{max(times):9.2f}{limit:7}")
sys.exit(missed)
