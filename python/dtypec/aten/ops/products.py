"""Matrix products."""

from ..table import Cost, as_traced

as_traced("mm bmm addmm", Cost.COMPUTE)
