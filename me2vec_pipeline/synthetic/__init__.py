"""The built-in population: seeded synthetic claims of any size. None of it is real."""

from me2vec_pipeline.synthetic.writers import LAYOUTS, write_population

__all__ = ["LAYOUTS", "write_population"]
