"""Whether two texts say the same, say the opposite, or say different things. No I/O."""

from acc_guard._memory.likeness.comparing import Relation, relation
from acc_guard._memory.likeness.neighbours import Neighbours
from acc_guard._memory.likeness.statements import Statement, statement

__all__ = ["Neighbours", "Relation", "Statement", "relation", "statement"]
