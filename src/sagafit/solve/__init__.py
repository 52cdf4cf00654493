"""The one outer loop, when it stops, what it returns, and which method it runs."""
