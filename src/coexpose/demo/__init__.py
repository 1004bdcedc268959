"""Made-up data with a known truth, for the demonstration, the manual and the tests."""
