"""The workloads and the target of each figure. A new row needs only an entry in its group."""

from .deployments import DEPLOYMENTS
from .exclusive import EXCLUSIVE
from .languages import CPP, PYTHON
from .recipes import RECIPES
from .retention import RETENTION
from .scaling import SCALING
from .shared_and_multi import SHARED_AND_MULTI
from .stress import STRESS

__all__ = ["ROWS", "STRESS"]

ROWS = (
    *EXCLUSIVE,
    *SHARED_AND_MULTI,
    *RECIPES,
    *DEPLOYMENTS,
    *SCALING,
    *RETENTION,
    *CPP,
    *PYTHON,
    *STRESS,
)
