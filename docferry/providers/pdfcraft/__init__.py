"""PDF Craft's Transform API."""
