"""Every solver of a kernel problem."""

from marginfit.solvers.kernel.newton.method import KernelNewton
from marginfit.solvers.kernel.smo.method import ExactSmo, Smo

SOLVERS = [Smo(next_work=KernelNewton.work), KernelNewton(), ExactSmo()]
