"""Figures, and self-contained HTML pages about runs and studies."""
