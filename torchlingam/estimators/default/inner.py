"""The default, as other estimators use it for their equations."""

from torchlingam.constraints import Constraints
from torchlingam.estimators.default.auto_lingam import AutoLiNGAM
from torchlingam.estimators.traits import Traits
from torchlingam.table.assumptions import silenced
from torchlingam.table.table import Table


class InnerDefault(AutoLiNGAM):
    """For a table that its owner has read and checked."""

    @property
    def _traits(self) -> Traits:
        return Traits(wide=True, any_column_order=True, checks_rows=False)

    @classmethod
    def of(cls, table: Table, constraints: Constraints, mechanisms: str) -> "InnerDefault":
        model = cls(
            None,
            constraints,
            mechanisms=mechanisms,
            hidden=False,
            loops=False,
            screen=False,
            progress=False,
        )
        with silenced():
            return model._fit_and_keep(table, None)
