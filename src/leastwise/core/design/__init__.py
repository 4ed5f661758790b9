"""A design matrix made of blocks, each stored in the form that suits its columns."""

from leastwise.core.design.blocks import Block, Dense, Sparse
from leastwise.core.design.coded import Coded
from leastwise.core.design.design import Design

__all__ = ["Block", "Coded", "Dense", "Design", "Sparse"]
