"""What can be done to rows between a source and a destination."""

from loader.transforms.aggregate import Aggregate
from loader.transforms.functions import Map, Multiply
from loader.transforms.held import CrossJoin, Lookup
from loader.transforms.mask import Mask
from loader.transforms.merge_join import MergeJoin
from loader.transforms.rename import Rename
from loader.transforms.selection import Duplicate, Filter
from loader.transforms.sort import Sort
from loader.transforms.whole_table import WholeTable
from loader.transforms.xml import ValidateXml

__all__ = [
    "Aggregate",
    "CrossJoin",
    "Duplicate",
    "Filter",
    "Lookup",
    "Map",
    "Mask",
    "MergeJoin",
    "Multiply",
    "Rename",
    "Sort",
    "ValidateXml",
    "WholeTable",
]
