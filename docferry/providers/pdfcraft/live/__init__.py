"""`docferry doctor --live`: what the real service does, set against what docferry assumes."""
