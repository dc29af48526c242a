"""The contract that every component keeps, as a check for your own."""

from jswarm.testing.contract import check
from jswarm.testing.expectations import ContractError

__all__ = ["ContractError", "check"]
