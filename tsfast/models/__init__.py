"""The models, and a registry of what each can do."""

from tsfast.models.deepar import DeepAR
from tsfast.models.moderntcn import ModernTCN
from tsfast.models.registry import Entry, get, name_of, names
from tsfast.models.rules import LastValue, LinearInterpolation
from tsfast.models.timesnet import TimesNet
from tsfast.models.transimputenet import TransImputeNet

__all__ = [
    "DeepAR",
    "Entry",
    "LastValue",
    "LinearInterpolation",
    "ModernTCN",
    "TimesNet",
    "TransImputeNet",
    "get",
    "name_of",
    "names",
]
