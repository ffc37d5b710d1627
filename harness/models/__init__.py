"""Model format 2: pickled state by reference, and the source code that the state needs."""
