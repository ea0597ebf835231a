"""What people would write without docferry."""
