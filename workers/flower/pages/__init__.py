"""The handlers that docferry adds to Flower. Pages are rendered here; the browser only swaps their parts."""
