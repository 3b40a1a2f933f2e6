"""Graph operators, each declared once: its type rule, its loops, its fusion kind and its NumPy meaning."""
