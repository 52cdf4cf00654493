"""Textbook methods for any finite sum, as their theorems state them."""
