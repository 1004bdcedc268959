"""Array-level mathematics. Nothing here knows of pandas or Matplotlib."""
