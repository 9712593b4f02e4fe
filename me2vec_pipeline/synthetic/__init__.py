"""The built-in population: seeded synthetic claims of any size. None of it is real."""

from me2vec_pipeline.synthetic.writers import write_population

__all__ = ["write_population"]
