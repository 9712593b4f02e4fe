"""What a code means: its system, its spelling, its description and its relatives."""

from me2vec_pipeline.terminology.code_lists import list_entry, match_codes
from me2vec_pipeline.terminology.descriptions import describe, search_words, with_titles
from me2vec_pipeline.terminology.hierarchy import ancestors, crosswalk, groups
from me2vec_pipeline.terminology.naming import name_service
from me2vec_pipeline.terminology.systems import canonical_system, split_id

__all__ = [
    "ancestors",
    "canonical_system",
    "crosswalk",
    "describe",
    "groups",
    "list_entry",
    "match_codes",
    "name_service",
    "search_words",
    "split_id",
    "with_titles",
]
