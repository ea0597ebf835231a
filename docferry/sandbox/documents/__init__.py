"""Reading and writing documents as plain paragraphs."""
