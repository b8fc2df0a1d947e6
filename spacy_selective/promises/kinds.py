"""Every kind of promise."""

from .agreement import Agreement
from .base import Promise
from .mask import Mask
from .merges import MergeRisk
from .risk import Risk
from .shortlist import Shortlist

PROMISES: tuple[type[Promise], ...] = (Risk, Shortlist, Mask, MergeRisk, Agreement)
"""One for each rule of a policy. Their order is that in which they are certified and described."""
