"""Parcel lockers: a courier leaves a parcel behind a door, and its recipient opens that door with a code."""

from bounda_core import Domain

from .parcels import Parcel
from .reactions import Custody, Locks, Texts, arm_drop_off, arm_pickup, disarm, text_recipient
from .stations import Station
from .tracking import Tracking

Lockers = Domain(
    "Lockers",
    aggregates=[Station, Parcel],
    projections=[Tracking],
    policies=[arm_drop_off, arm_pickup, disarm, text_recipient],
    process_managers=[Custody],
    services=[Locks, Texts],
)
