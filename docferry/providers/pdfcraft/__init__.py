"""PDF Craft's Transform API."""

from docferry.providers.pdfcraft.provider import PdfCraft

__all__ = ["PdfCraft"]
