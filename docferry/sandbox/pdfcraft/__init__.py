"""The stand-in for PDF Craft's Transform API and its storage.

Where the vendor's documentation is silent, these choices are the sandbox's own: the SANDBOX_ error codes, the shapes of
observations and refunds, 201 for a new task, 400 for unknown or null fields, and the storage's XML errors. A task that
was cancelled before its start refuses a PUT with 403 and a launch with 409.
"""

from docferry.sandbox.pdfcraft.api import Api
from docferry.sandbox.pdfcraft.commands import Commands
from docferry.sandbox.pdfcraft.links import Links
from docferry.sandbox.pdfcraft.service import Service
from docferry.sandbox.pdfcraft.storage import Storage
from docferry.sandbox.server.control import Control
from docferry.sandbox.server.gateway import Gateway


def mount(gateway: Gateway, control: Control) -> None:
    service = Service(gateway.state)
    links = Links(gateway.state)
    Storage(service, links, gateway.fault_injector.chosen_results).mount(gateway)
    Api(service, links).mount(gateway)
    Commands(gateway, service, links).mount(control)
