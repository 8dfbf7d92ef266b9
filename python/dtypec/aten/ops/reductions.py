"""Reductions and scans."""

from ..table import as_traced

as_traced("sum mean amax amin")
