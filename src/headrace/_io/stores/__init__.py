"""Objects behind URLs. obstore is imported when the first one is used."""
