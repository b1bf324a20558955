"""The models, and a registry of what each can do."""

from tsfast.models.moderntcn import ModernTCN
from tsfast.models.registry import Entry, get, name_of, names
from tsfast.models.timesnet import TimesNet

__all__ = ["Entry", "ModernTCN", "TimesNet", "get", "name_of", "names"]
