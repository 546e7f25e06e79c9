"""The members of the ensemble, and their registry."""

from attncast.config.settings import Settings
from attncast.data.plan import Plan
from attncast.errors import DataError
from attncast.models.members.base import Attention, Member, TrainingTask
from attncast.models.members.naive import SeasonalNaive
from attncast.models.members.pretrained import PretrainedMember
from attncast.models.members.ridge import RidgeMember
from attncast.models.members.rnn import RNNMember
from attncast.models.members.smoothing import SmoothingMember
from attncast.models.preprocessing import ScaledWindows
from attncast.models.specification import MemberSpec, Specification

__all__ = ["Attention", "Member", "RNNMember", "TrainingTask", "build_member", "choose_members", "register_member"]

MEMBER_CLASSES: dict[str, type[Member]] = {}


def register_member(member_class: type[Member]) -> type[Member]:
    """Let `member_class` join new models, after those registered earlier, and be loaded from model files."""
    MEMBER_CLASSES[member_class.kind] = member_class
    return member_class


for _member_class in (PretrainedMember, RNNMember, RidgeMember, SmoothingMember, SeasonalNaive):
    register_member(_member_class)


def choose_members(settings: Settings, plan: Plan) -> tuple[MemberSpec, ...]:
    return tuple(
        spec for member_class in MEMBER_CLASSES.values() for spec in member_class.propose_specs(settings, plan)
    )


def build_member(spec: MemberSpec, specification: Specification, example: ScaledWindows) -> Member:
    if spec.kind not in MEMBER_CLASSES:
        raise DataError(t"The model has a member of kind {spec.kind!r}, which this attncast lacks. Upgrade attncast.")
    return MEMBER_CLASSES[spec.kind](spec, specification, example)
