"""Building blocks for figures, and the plots that every fit shares."""
