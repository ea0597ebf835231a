"""The HTTP job API. It only translates: every guarantee is the library's."""
