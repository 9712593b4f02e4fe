"""What a code means: its system, its spelling, its description and its relatives."""

from me2vec_pipeline.terminology.hierarchy import ancestors, crosswalk, describe, groups
from me2vec_pipeline.terminology.systems import canonical_system, split_id

__all__ = ["ancestors", "canonical_system", "crosswalk", "describe", "groups", "split_id"]
