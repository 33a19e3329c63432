"""The parts of `matrix.py`: its data, its peers, and a module for each family of interfaces."""
