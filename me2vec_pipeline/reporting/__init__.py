"""Figures, tables and the HTML report. They hold aggregates only."""
