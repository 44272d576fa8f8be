"""A creamery: lots of milk are tested, released, blended and shipped, and a recall follows them everywhere."""

from bounda_core import Domain

from .lots import Lot, Operator
from .reactions import POLICIES, Blending, Lab, Notices
from .register import Register
from .shipments import Shipment

Creamery = Domain(
    "Creamery",
    aggregates=[Lot, Shipment],
    projections=[Register],
    policies=POLICIES,
    process_managers=[Blending],
    context=[Operator],
    services=[Lab, Notices],
)
