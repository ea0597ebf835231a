"""A PDF in parts: where it is cut, the cutting, and the joining of the parts' results."""
