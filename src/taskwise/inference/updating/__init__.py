"""Changing a support: finding rows in it, and replacing, removing and expiring them."""
