"""A local stand-in for PDF Craft that keeps its contract, charges nothing, and fails on request."""

from docferry.sandbox.faults import Fault
from docferry.sandbox.handle import Sandbox
from docferry.sandbox.options import Options
from docferry.sandbox.remote import Remote
from docferry.sandbox.reports import LoggedRequest, RefabricJob, Stats, TaskReport

__all__ = ["Fault", "LoggedRequest", "Options", "RefabricJob", "Remote", "Sandbox", "Stats", "TaskReport"]
