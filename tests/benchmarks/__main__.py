"""python -m tests.benchmarks [name ...]: print the tables that the docs quote. With no name, all."""

import pkgutil
import sys
import warnings
from importlib import import_module

from threadpoolctl import threadpool_limits

from sdrplug.table import Table
from tests import benchmarks

NAMES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
MODULES = [import_module(f"tests.benchmarks.{name}") for name in NAMES]
BENCHMARKS = {job.__name__: job for module in MODULES for job in getattr(module, "BENCHMARKS", ())}

if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers warn that they did not converge
    for name in sys.argv[1:] or BENCHMARKS:
        if name not in BENCHMARKS:
            sys.exit(f"Choose from: {', '.join(BENCHMARKS)}")
        with threadpool_limits(1):
            print(f"\n{name}: {BENCHMARKS[name].__doc__}\n{Table(BENCHMARKS[name]())}", flush=True)
