"""The one way that rows take from their inputs to their result. `driver.py` shows all of it."""
