"""The models, and a registry of what each can do."""

from tsfast.models.base import WindowModel
from tsfast.models.card import CARD
from tsfast.models.ccm import CCM
from tsfast.models.cmos import CMoS
from tsfast.models.deepar import DeepAR
from tsfast.models.dlinear import DLinear
from tsfast.models.duet import DUET
from tsfast.models.entry import Entry
from tsfast.models.ftmixer import FTMixer
from tsfast.models.hdmixer import HDMixer
from tsfast.models.hi_patch import HiPatch
from tsfast.models.itransformer import ITransformer
from tsfast.models.moderntcn import ModernTCN
from tsfast.models.moment import MOMENT
from tsfast.models.mtgnn import MTGNN
from tsfast.models.olinear import OLinear
from tsfast.models.patchtst import PatchTST
from tsfast.models.rad import RAD
from tsfast.models.registry import get, name_of, names, register
from tsfast.models.rules import LastValue, LinearInterpolation
from tsfast.models.time_llm import TimeLLM
from tsfast.models.timemixer import TimeMixer
from tsfast.models.timemixerpp import TimeMixerPP
from tsfast.models.timesnet import TimesNet
from tsfast.models.transimputenet import TransImputeNet
from tsfast.models.unitst import UniTST
from tsfast.models.xpatch import XPatch

__all__ = [
    "CARD",
    "CCM",
    "DUET",
    "MOMENT",
    "MTGNN",
    "RAD",
    "CMoS",
    "DLinear",
    "DeepAR",
    "Entry",
    "FTMixer",
    "HDMixer",
    "HiPatch",
    "ITransformer",
    "LastValue",
    "LinearInterpolation",
    "ModernTCN",
    "OLinear",
    "PatchTST",
    "TimeLLM",
    "TimeMixer",
    "TimeMixerPP",
    "TimesNet",
    "TransImputeNet",
    "UniTST",
    "WindowModel",
    "XPatch",
    "get",
    "name_of",
    "names",
    "register",
]
