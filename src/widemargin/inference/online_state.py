"""The state from which `learn` continues a model, as a trained model holds it."""

from dataclasses import dataclass

import msgspec


@dataclass(frozen=True, eq=False)
class PackedOnlineState:
    """The online state in its saved form, which `serialization.online_state` packs and unpacks.

    The live objects import the compiler, which is slow to load and which prediction does not need.
    """

    saved: msgspec.Struct
